"""Budgets for LangChain and LangGraph. Install `earmark[langchain]`."""

from typing import Any, TypeVar, Unpack

from langchain_core.language_models import BaseChatModel
from langgraph.errors import GraphInterrupt

from earmark.adapters._budget import AgentBudget, MeterOptions
from earmark.errors import Invalid

__all__ = ["Budget"]

Chat = TypeVar("Chat", bound=BaseChatModel)


class Budget(AgentBudget):
    """An envelope that an agent's models and tools spend from."""

    _pauses = (GraphInterrupt,)

    def model(self, model: Chat, **options: Unpack[MeterOptions]) -> Chat:
        """A metered copy of a `ChatOpenAI` or a `ChatAnthropic`, or of one of their subclasses.

        The options are those of `earmark.meter`.
        """
        kinds = {kind.__name__ for kind in type(model).__mro__}
        if "BaseChatOpenAI" in kinds:
            return model.model_copy(update=self._openai_clients(model, options))
        if "ChatAnthropic" in kinds:
            return model.model_copy(update=self._anthropic_clients(model, options))
        raise Invalid(
            f"Only a ChatOpenAI or a ChatAnthropic can be metered, not a {type(model).__name__}. "
            "Meter the model first, and bind tools to it afterwards.",
            field="model",
        )

    def _openai_clients(self, model: Any, options: MeterOptions) -> dict[str, Any]:
        clients = {}
        for field in ("client", "async_client"):
            # There is no blocking one if the key comes from an async function.
            if (completions := getattr(model, field)) is not None:
                root = getattr(model, f"root_{field}") or completions._client
                clients[f"root_{field}"] = metered = self._metered(root, options)
                clients[field] = metered.chat.completions
        return clients

    def _anthropic_clients(self, model: Any, options: MeterOptions) -> dict[str, Any]:
        clients = {}
        for field in ("client", "async_client"):
            # The model caches each under the private name, and a copy takes that cache along.
            metered = self._metered(getattr(model, f"_{field}"), options)
            clients[field] = clients[f"_{field}"] = metered
        return clients | {"http_client": None, "http_async_client": None}
