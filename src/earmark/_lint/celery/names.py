"""The spellings of Celery's settings."""

OLD_NAMES = {
    "broker_url": "BROKER_URL",
    "broker_transport": "BROKER_TRANSPORT",
    "broker_transport_options": "BROKER_TRANSPORT_OPTIONS",
    "result_backend_transport_options": "CELERY_RESULT_BACKEND_TRANSPORT_OPTIONS",
    "task_acks_late": "CELERY_ACKS_LATE",
    "task_always_eager": "CELERY_ALWAYS_EAGER",
    "task_annotations": "CELERY_ANNOTATIONS",
    "task_default_queue": "CELERY_DEFAULT_QUEUE",
    "task_default_queue_type": "CELERY_DEFAULT_QUEUE_TYPE",
    "task_routes": "CELERY_ROUTES",
    "task_soft_time_limit": "CELERYD_TASK_SOFT_TIME_LIMIT",
    "task_time_limit": "CELERYD_TASK_TIME_LIMIT",
    "visibility_timeout": "CELERY_VISIBILITY_TIMEOUT",
    "worker_pool": "CELERYD_POOL",
    "worker_prefetch_multiplier": "CELERYD_PREFETCH_MULTIPLIER",
}
PAIRED = ("broker_url", "broker_transport_options", "task_acks_late", "task_time_limit")
"""Those that show that a module holds Celery's settings."""
USUAL_NAMESPACE = "CELERY"


def spellings(setting: str, namespace: str | None) -> list[str]:
    """Those that Celery reads, in the order in which it tries them."""
    prefixed = [f"{namespace.rstrip('_')}_{setting}".upper()] if namespace else []
    return list(dict.fromkeys([*prefixed, setting, OLD_NAMES[setting]]))


TELLING = [name for setting in PAIRED for name in spellings(setting, USUAL_NAMESPACE)]
