-- Writes each batch, and the offsets that it reaches, in one transaction. The database therefore always knows what
-- it holds, and a task that starts goes on from there, wherever Kafka's checkpoint is.
local literal = require("database").literal

local SCHEMA = {
  "CREATE TABLE IF NOT EXISTS records (topic TEXT, part INTEGER, position INTEGER, timestamp INTEGER, key, value)",
  "CREATE TABLE IF NOT EXISTS offsets (topic TEXT, part INTEGER, next INTEGER, PRIMARY KEY (topic, part))",
}

---@class example.Sink
---@field database example.Database
local Sink = {}

---@param topic string
---@param partition integer
---@return integer?
function Sink:next_offset(topic, partition)
  local query = ("SELECT next FROM offsets WHERE topic = %s AND part = %d"):format(literal(topic), partition)
  return math.tointeger(self.database:execute(query))
end

---@param context neap.Context
function Sink:init(context)
  self.database = context.application_container
  for _, statement in ipairs(SCHEMA) do
    self.database:execute(statement)
  end
  for _, input in ipairs(context.task.model.stream_partitions) do
    context.task:set_starting_offset(input, self:next_offset(input.topic, input.partition) or "oldest")
  end
end

---@param records neap.Envelope[]
function Sink:put(records)
  local database, partition = self.database, records[1].partition
  database:transaction(function()
    local next_offsets = {}
    for _, record in ipairs(records) do
      local topic = record.topic
      next_offsets[topic] = next_offsets[topic] or self:next_offset(topic, partition) or 0
      -- A container that has lost this task, and does not know yet, may have written the record already.
      if record.offset >= next_offsets[topic] then
        database:execute(("INSERT INTO records VALUES (%s, %d, %d, %d, %s, %s)"):format(
          literal(topic), partition, record.offset, record.timestamp, literal(record.raw_key), literal(record.raw_value)
        ))
        next_offsets[topic] = record.offset + 1
      end
    end
    for topic, offset in pairs(next_offsets) do
      database:execute(("REPLACE INTO offsets VALUES (%s, %d, %d)"):format(literal(topic), partition, offset))
    end
  end)
end

return Sink
