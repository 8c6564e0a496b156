-- KEYS: the budget, the journal. ARGV: the hold's id, what was spent, the actor.
local hold = "hold:" .. ARGV[1]
local amount, state, expires = unpack(redis.call("HMGET", hold, "amount", "state", "expires"))
if state ~= "held" or tonumber(expires) <= tonumber(redis.call("TIME")[1]) then
    return redis.error_reply("not held")
end
redis.call("HSET", hold, "state", "committed", "actual", ARGV[2])
redis.call("HINCRBY", KEYS[1], "held", -amount)
redis.call("HINCRBY", KEYS[1], "spent", ARGV[2])
redis.call("XADD", KEYS[2], "*", "kind", "committed", "hold", ARGV[1], "actor", ARGV[3])
