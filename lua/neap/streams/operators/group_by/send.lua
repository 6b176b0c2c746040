-- The half of a table's group_by that comes before its repartition. It keeps what each row last gave to its group,
-- so that just that is taken out again, even if a reload has changed the functions since.
local neap = require "neap"
local backfill = require "neap.streams.operators.backfill"
local functions = require "neap.streams.functions"
local letters = require "neap.streams.letters"
local State = require "neap.streams.state"

local send = {}

---What a group is sent: a row's key, and a value to take out, one to put in, or both.
---@alias neap.streams.GroupChange { key: any, old: any, new: any }

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function send.open(node, run)
  local state, prefix, pack_key = run.state, State.prefix(node.id, letters.SENT), State.pack_key
  local group_of, meta = functions.adapt(node.functions[1], 3)
  run:start_count(node.id)

  return backfill.part(node, run, 1, letters.SENT, function(push)
    return function(value, key, time, headers)
      local entry, group = prefix .. pack_key(key), nil
      if value ~= nil then group = group_of(value, key, meta and meta(time, headers)) end
      if group == neap.json.null then group = nil end
      local old = state:get(entry)
      state:set(entry, group ~= nil and { group, value } or nil)
      if (old ~= nil) ~= (group ~= nil) then run:count(node.id, old and -1 or 1) end
      if old and group ~= nil and pack_key(old[1]) == pack_key(group) then
        return push({ key = key, old = old[2], new = value }, group, time, headers)
      end
      if old then push({ key = key, old = old[2] }, old[1], time, headers) end
      if group ~= nil then push({ key = key, new = value }, group, time, headers) end
    end
  end)
end

return send
