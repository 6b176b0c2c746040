-- Records in the shape that Debezium's connectors give them with Kafka Connect's JSON converter.
local null = require("neap").json.null

local debezium = { T = 1700000000000 }

function debezium.change(op, after, wrapped, time)
  time = time or debezium.T
  local event = { op = op, before = { name = "before" }, after = after or null, source = { ts_ms = time },
    ts_ms = time + 500 }
  return wrapped and { schema = { type = "struct" }, payload = event } or event
end

-- The bytes of a key. With a table's name, it has the schema wrapper.
function debezium.key(payload, table_name)
  if not table_name then return payload end
  return ('{"schema":{"type":"struct","fields":[],"optional":false,"name":"shop.public.%s.Key"},"payload":%s}')
    :format(table_name, payload)
end

return debezium
