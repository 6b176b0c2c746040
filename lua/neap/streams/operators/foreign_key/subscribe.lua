-- The foreign-key join has four parts, around two repartitions:
--
--   left  -> subscribe -+                                               (in the left row's task)
--                       +-> by foreign key -> match -> back to that task -> collect
--   right -> publish ---+
--
-- Each change of a left row has a version, which goes there and back with it. Results from two tasks can overtake
-- each other when the foreign key changes, so `collect` drops one that is older than the last that it took. A delete
-- makes the trip too, and so keeps its place among the row's results.
local neap = require "neap"
local backfill = require "neap.streams.operators.backfill"
local functions = require "neap.streams.functions"
local letters = require "neap.streams.letters"
local State = require "neap.streams.state"

local subscribe = {}

---Where a left row has subscribed. The entry stays until the result of its delete has come back.
---@class neap.streams.Link
---@field to string? # the foreign key
---@field slot integer # with the task's number, names the subscription there
---@field taken integer # the version of the last result
---@field deleted integer? # the version that deleted the row

---What `match` is sent.
---@class neap.streams.Request
---@field task integer? # nil for a change of the right table
---@field slot integer?
---@field version integer? # nil if it wants no result
---@field stays boolean? # false or nil ends the subscription
---@field key any # the left row's
---@field row any

---Keys meet as text, so that 42 finds "42" whatever the two tables' serdes are.
---@param key any
---@return string?
function subscribe.text_of(key)
  if key == nil or key == neap.json.null then return nil end
  if type(key) == "string" then return key end
  return neap.json.encode(math.type(key) and math.tointeger(key) or key)
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function subscribe.open(node, run)
  local state, prefix = run.state, State.prefix(node.id, letters.SENT)
  local task = run.context.task.model.changelog_partition
  local key_of, meta = functions.adapt(node.functions[1], 3)

  local function change(push, value, key, time, headers)
    local name, to = State.pack_key(key), nil
    local link = state:get(prefix .. name) --[[@as neap.streams.Link?]]
    if value == nil and (not link or link.deleted) then return end
    if value ~= nil then to = subscribe.text_of(key_of(value, key, meta and meta(time, headers))) end
    local version = run:next_serial()
    link = link or { slot = version, taken = version }
    local from = link.to
    link.to, link.deleted = to, value == nil and version or nil
    state:set(prefix .. name, link)
    if from and to and from ~= to then push({ task = task, slot = link.slot }, from, time, nil) end
    push({ task = task, slot = link.slot, version = version, stays = to ~= nil, key = key, row = value },
      to or from or name, time, headers)
  end

  return backfill.part(node, run, 1, letters.SENT, function(push)
    return function(value, key, time, headers) return change(push, value, key, time, headers) end
  end)
end

return subscribe
