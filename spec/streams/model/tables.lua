-- The model's tables. One is its stream of changes, and each key's current row as { task, key, value, time }.
local Stream = require "spec.streams.model.stream"

local with = Stream.with

local Table = {}
Table.__index = Table

-- With an id, its rows are all that its operator stores.
local function new_table(changes, id)
  local rows = Stream.by_key()
  if id then changes:count_entries(id, rows, false, function(row) return row.value and 1 or 0 end) end
  return setmetatable({ changes = changes, rows = rows, count = changes.world.count }, Table)
end

function Table:set(change)
  local row = self.rows(change)
  change.old = row.value
  row.value, row.time = change.value, change.time
  self.changes:push(change)
end

-- The same, but with no delete of a row that is not there.
function Table:update(change)
  if change.value == nil and self.rows(change).value == nil then return self.count "deletes of no row" end
  if change.value == nil then self.count "deleted results" end
  self:set(change)
end

function Table:to_stream() return self.changes end
function Table:send_to(output) self.changes:send_to(output) end

-- Tables of a stream

function Stream:to_table(id)
  local rows = new_table(self:follower(), id)
  self:listen(function(message)
    if message.time < (rows.rows(message).time or -math.huge) then rows.count "rows replaced by older ones" end
    rows:set(with(message, message.value))
  end)
  return rows
end

-- `next_row(row, message)` gives the new value, or nil for no change.
local function fold_into_table(stream, id, next_row)
  local rows = new_table(stream:follower(), id)
  stream:listen(function(message)
    if message.value == nil then return rows.count "tombstones" end
    if message.key == nil then rows.count "null keys" end
    local value = next_row(rows.rows(message), message)
    if value == Stream.TOMBSTONE then rows.count "rows that a fold deletes" end
    if value ~= nil then rows:update(with(message, value)) end
  end)
  return rows
end

function Stream:aggregate(id, initial, fold)
  return fold_into_table(self, id, function(row, message)
    return fold(row.value or initial(), message.value, message.key, Stream.meta(message))
  end)
end

function Stream:count(id)
  return fold_into_table(self, id, function(row) return (row.value or 0) + 1 end)
end

function Stream:reduce(id, fn)
  return fold_into_table(self, id, function(row, message)
    return row.value and fn(row.value, message.value, message.key) or message.value
  end)
end

function Stream:top(id, n, score_of, options)
  local count = self.world.count
  return fold_into_table(self, id, function(all, message)
    all[#all + 1] = message
    local best, is_among_them = Stream.best(all, n, score_of, options, count), false
    for _, value in ipairs(best) do is_among_them = is_among_them or value == message.value end
    if #all > #best then count(is_among_them and "values pushed out" or "values that are not good enough") end
    return is_among_them and best or nil
  end)
end

-- Tables of tables

function Table:map(fn)
  local mapped = new_table(self.changes:follower())
  -- For a lookup, a row that is hidden is a version too.
  mapped.source, mapped.view = self.source or self, function(row, key)
    row = not self.view and row or self.view(row, key)
    return row and fn(row, key)
  end
  self.changes:listen(function(change)
    if change.value == nil and change.old == nil then return mapped:set(with(change, nil)) end -- Deletes survive.
    mapped:update(with(change, change.value and fn(change.value, change.key, Stream.meta(change))))
  end)
  return mapped
end

function Table:filter(fn)
  return self:map(function(value, key, meta) return fn(value, key, meta) and value or nil end)
end

-- Joins all over again the left rows that a change can touch. `foreign_key(value, key)` names the right row.
local function join(left, right, fn, foreign_key, is_outer)
  local world = left.changes.world
  local joined = new_table(left.changes:follower(right.changes))
  local function partner_of(row)
    if not foreign_key then return right.rows(row) end
    local key = row.value and foreign_key(row.value, row.key)
    if key == nil or key == world.null then return {} end
    return right.rows { task = Stream.place(tostring(key), world.partitions), key = tostring(key) }
  end
  local function rejoin(row, change)
    local partner, result = partner_of(row), nil
    if row.value and (partner.value or is_outer[1]) or partner.value and is_outer[2] then
      if not (row.value and partner.value) then world.count "rows with no partner" end
      result = fn(row.value, partner.value, row.key)
    end
    local time = math.max(change.time, row.value and row.time or change.time, partner.value and partner.time or 0)
    joined:update(with(row, result, time))
  end

  left.changes:listen(function(change)
    local old_partner = partner_of(with(change, change.old))
    if change.value and old_partner.value and old_partner ~= partner_of(change) then
      world.count "foreign keys changed"
    end
    rejoin(left.rows(change), change)
  end)
  right.changes:listen(function(change)
    if not foreign_key then return rejoin(left.rows(change), change) end
    for _, row in ipairs(left.rows) do
      if partner_of(row) == right.rows(change) then
        world.count(change.value and "changes of a row that is referred to" or "deletes of a row that is referred to")
        rejoin(row, change)
      end
    end
  end)
  return joined
end

function Table:join(_, other, fn, options) return join(self, other, fn, options and options.key, {}) end
function Table:left_join(_, other, fn, options) return join(self, other, fn, options and options.key, { true }) end
function Table:outer_join(_, other, fn) return join(self, other, fn, nil, { true, true }) end

function Table:group_by(_, key_of)
  local world, grouped = self.changes.world, {}

  function grouped.aggregate(_, initial, add, subtract)
    local totals = new_table(self.changes:behind())
    local function group_of(row, key)
      local group = row and key_of(row, key)
      if row and group == nil then world.count "rows in no group" end
      return group and tostring(group)
    end
    local function regroup(group, old, new, time)
      local change = { task = Stream.place(group, world.partitions), key = group, time = time }
      local total = totals.rows(change).value
      if old then total = subtract(total, old, group) end
      if new then total = add(total ~= Stream.TOMBSTONE and total or initial(), new, group) end
      if total == 0 or total == Stream.TOMBSTONE then world.count "emptied groups" end
      totals:set(with(change, total))
    end

    self.changes:listen(function(change)
      local from, to = group_of(change.old, change.key), group_of(change.value, change.key)
      if from and to then world.count(from == to and "rows that stay in their group" or "rows that change groups") end
      if from then regroup(from, change.old, from == to and change.value, change.time) end
      if to and to ~= from then regroup(to, nil, change.value, change.time) end
    end)
    return totals
  end

  function grouped.count()
    return grouped:aggregate(function() return 0 end, function(n) return n + 1 end, function(n) return n - 1 end)
  end
  return grouped
end
