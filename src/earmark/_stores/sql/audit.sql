-- name: events_of_holds
SELECT * FROM journal WHERE ref >= 'h' AND ref < 'i' ORDER BY ref, seq;

-- name: other_events
SELECT * FROM journal WHERE ref IS NULL OR ref < 'h' OR ref >= 'i' ORDER BY seq;

-- name: all_holds
SELECT * FROM holds ORDER BY id;

-- name: all_delegations
SELECT * FROM delegations;

-- name: all_delegated_paths
SELECT * FROM delegated_paths;

-- name: all_counters
SELECT * FROM counters;
