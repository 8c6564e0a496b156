"""Change data capture: the rows of your own usage table count in a ledger as they are written.

em.sources.set("billing", "proj-17", mode="adds", max_age="5m")
cdc.follow(em, "billing", url, "usage", cdc.Layout(amount="cost", time="used_at"))
"""

from earmark.adapters.cdc._debezium import take_debezium
from earmark.adapters.cdc._follower import follow, unfollow
from earmark.adapters.cdc._layout import Layout

__all__ = ["Layout", "follow", "take_debezium", "unfollow"]
