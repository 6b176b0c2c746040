-- The model's tables. One is its stream of changes, and each key's current row as { task, key, value, time }.
local Stream = require "spec.streams.model.stream"

local with = Stream.with

local Table = {}
Table.__index = Table

local function new_table(changes)
  return setmetatable({ changes = changes, rows = Stream.by_key(), count = changes.world.count }, Table)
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

function Stream:to_table()
  local rows = new_table(self:follower())
  self:listen(function(message)
    if message.time < (rows.rows(message).time or -math.huge) then rows.count "rows replaced by older ones" end
    rows:set(with(message, message.value))
  end)
  return rows
end

-- `next_row(row, message)` gives the new value, or nil for no change.
local function fold_into_table(stream, next_row)
  local rows = new_table(stream:follower())
  stream:listen(function(message)
    if message.value == nil then return rows.count "tombstones" end
    if message.key == nil then rows.count "null keys" end
    local value = next_row(rows.rows(message), message)
    if value == Stream.TOMBSTONE then rows.count "rows that a fold deletes" end
    if value ~= nil then rows:set(with(message, value)) end
  end)
  return rows
end

function Stream:aggregate(_, initial, fold)
  return fold_into_table(self, function(row, message)
    return fold(row.value or initial(), message.value, message.key, Stream.meta(message))
  end)
end

function Stream:count()
  return fold_into_table(self, function(row) return (row.value or 0) + 1 end)
end

function Stream:reduce(_, fn)
  return fold_into_table(self, function(row, message)
    return row.value and fn(row.value, message.value, message.key) or message.value
  end)
end

local function is_higher(score, other)
  if type(score) ~= "table" or getmetatable(score) then return score > other end
  for i = 1, #score do
    if score[i] ~= other[i] then return score[i] > other[i] end
  end
  return false
end

function Stream:top(_, n, score_of)
  local count = self.world.count
  return fold_into_table(self, function(all, message)
    local entry = { value = message.value, time = message.time, score = score_of(message.value), place = #all }
    all[#all + 1] = entry
    table.sort(all, function(a, b)
      if is_higher(a.score, b.score) or is_higher(b.score, a.score) then return is_higher(a.score, b.score) end
      if a ~= b then count "equal scores" end
      return a.time < b.time or a.time == b.time and a.place < b.place
    end)
    local best, is_among_them = {}, false
    for i = 1, math.min(n, #all) do best[i], is_among_them = all[i].value, is_among_them or all[i] == entry end
    count(not is_among_them and "values that are not good enough" or #all > n and "values pushed out" or "short lists")
    return is_among_them and best or nil
  end)
end

-- Tables of tables

function Table:map(fn)
  local mapped = new_table(self.changes:follower())
  self.changes:listen(function(change)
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
