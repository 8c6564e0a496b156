-- KEYS: the budget, the journal. ARGV: the hold's id, the amount, the actor.
local cap, spent, held = unpack(redis.call("HMGET", KEYS[1], "cap", "spent", "held"))
if spent + held + ARGV[2] > tonumber(cap) then
    return redis.error_reply("no room")
end
redis.call("HINCRBY", KEYS[1], "held", ARGV[2])
local expires = redis.call("TIME")[1] + 1800
redis.call("HSET", "hold:" .. ARGV[1], "amount", ARGV[2], "state", "held", "expires", expires)
redis.call("XADD", KEYS[2], "*", "kind", "reserved", "hold", ARGV[1], "actor", ARGV[3])
