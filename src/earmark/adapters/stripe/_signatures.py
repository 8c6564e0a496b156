"""Whether a message is Stripe's. Only this module needs the install extra."""

from stripe import SignatureVerificationError, Webhook, WebhookSignature

from earmark.errors import Invalid


def verify(body: bytes, header: str | None, secret: str) -> None:
    try:
        WebhookSignature.verify_header(body, header, secret, Webhook.DEFAULT_TOLERANCE)
    except (SignatureVerificationError, UnicodeError, TypeError):  # The last, if it isn't ASCII.
        # The library's own message may show the end of the secret.
        raise Invalid(
            "The Stripe-Signature is missing, wrong or over 5 minutes old. Check this endpoint's "
            "signing secret and the server's clock.",
            field="Stripe-Signature",
        ) from None
