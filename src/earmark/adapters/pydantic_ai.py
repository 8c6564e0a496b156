"""Budgets for Pydantic AI. Install `earmark[pydantic-ai]`."""

from typing import TYPE_CHECKING, NoReturn, Unpack, cast

from pydantic_ai.exceptions import ApprovalRequired, ToolFailed
from pydantic_ai.models import Model

from earmark.adapters._budget import AgentBudget, MeterOptions
from earmark.adapters.meter._sdks import async_sdk_of

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

__all__ = ["Budget"]


class Budget(AgentBudget):
    """An envelope that an agent's models and tools spend from."""

    _pauses = (ApprovalRequired,)

    def model(
        self, name: str, client: "AsyncOpenAI | AsyncAnthropic", **options: Unpack[MeterOptions]
    ) -> Model:
        """A metered model for `Agent`. The options are those of `earmark.meter`."""
        sdk, metered = async_sdk_of(client), self._metered(client, options)
        # Each of these imports its own SDK, and the user may have only one.
        if sdk == "anthropic":
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            claude = AnthropicProvider(anthropic_client=cast("AsyncAnthropic", metered))
            return AnthropicModel(name, provider=claude)
        from pydantic_ai.models.openai import OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        gpt = OpenAIProvider(openai_client=cast("AsyncOpenAI", metered))
        return OpenAIResponsesModel(name, provider=gpt)

    def _tell(self, text: str) -> NoReturn:
        raise ToolFailed(text)  # `ModelRetry` would tell it to try the same again.
