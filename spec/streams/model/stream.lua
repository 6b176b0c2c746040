-- The model's streams and stateless operators. A message is { task, key, value, time }.
--
-- Operators keep plain lists and search them whole. One that is `behind` another that holds messages back sees no
-- watermark before the end, so nothing there is late: Neap has to hold its own watermark to agree.
local Stream = {}
Stream.__index = Stream

Stream.TOMBSTONE = {}

-- The partition that Kafka's Java producer gives a key: murmur2.
function Stream.place(key, partitions)
  if key == nil then return 0 end
  local function mix(word) return word * 0x5bd1e995 & 0xffffffff end
  local hash, whole = 0x9747b28c ~ #key, #key - #key % 4
  for i = 1, whole, 4 do
    local word = mix(("<I4"):unpack(key, i))
    hash = mix(hash) ~ mix(word ~ word >> 24)
  end
  if whole < #key then hash = mix(hash ~ ("<I" .. #key - whole):unpack(key, whole + 1)) end
  hash = mix(hash ~ hash >> 13)
  return ((hash ~ hash >> 15) & 0x7fffffff) % partitions
end

-- A copy of a message, with another value, and perhaps another time.
function Stream.with(message, value, time)
  if value == Stream.TOMBSTONE then value = nil end
  return { task = message.task, key = message.key, value = value, time = time or message.time }
end

function Stream.meta(message)
  return { timestamp = message.time }
end

-- A map from a task and a key, which may be nil, to a table that starts empty. Its list part has them all.
function Stream.by_key()
  local groups = {}
  return setmetatable(groups, { __call = function(_, message)
    local name = message.task .. (message.key and " " .. message.key or "")
    if not groups[name] then
      groups[name] = { task = message.task, key = message.key }
      groups[#groups + 1] = groups[name]
    end
    return groups[name]
  end })
end

-- Inserts a message after all that are not later.
function Stream.insert_by_time(list, message)
  local place = #list + 1
  while place > 1 and list[place - 1].time > message.time do place = place - 1 end
  table.insert(list, place, message)
end

local function is_higher(score, other)
  if type(score) ~= "table" then return score > other end
  for i = 1, #score do
    if score[i] ~= other[i] then return score[i] > other[i] end
  end
  return false
end

-- The values of the `n` best messages, best first. Of equal scores, the earlier in time and then in the list is better.
function Stream.best(messages, n, score_of, options, count)
  local ranked, values = {}, {}
  for i, message in ipairs(messages) do
    ranked[i] = { message = message, score = score_of(message.value), place = i }
  end
  table.sort(ranked, function(a, b)
    if is_higher(a.score, b.score) or is_higher(b.score, a.score) then return is_higher(a.score, b.score) end
    return a.message.time < b.message.time or a.message.time == b.message.time and a.place < b.place
  end)
  for i, entry in ipairs(ranked) do
    local is_tied = i > n and not is_higher(ranked[n].score, entry.score)
    if is_tied then count(options.ties and "ties that are kept" or "ties that are cut off") end
    values[i] = (i <= n or is_tied and options.ties) and entry.message.value or nil
  end
  return values
end

-- `watermark(task)` gives the highest time, and that less the allowance for disorder.
function Stream.new(world, watermark)
  return setmetatable({ world = world, watermark = watermark, listeners = {} }, Stream)
end

-- An operator should have as many entries as `size(group)` adds up to. A second result is for those that may linger.
function Stream:count_entries(id, groups, expire, size)
  self.world.entries[id] = { expire = expire, count = function()
    local least, most = 0, 0
    for _, group in ipairs(groups) do
      local own, lingering = size(group)
      least, most = least + own, most + own + (lingering or 0)
    end
    return least, most
  end }
end

function Stream:push(message)
  for _, listener in ipairs(self.listeners) do listener(message) end
end

function Stream:listen(listener)
  table.insert(self.listeners, listener)
end

-- A stream with no messages yet, whose watermark is the lowest of these streams'.
function Stream:follower(other)
  local follower = Stream.new(self.world, not other and self.watermark or function(task)
    local highest, mark = self.watermark(task)
    local other_highest, other_mark = other.watermark(task)
    return math.min(highest, other_highest), math.min(mark, other_mark)
  end)
  follower.is_delayed = self.is_delayed or other and other.is_delayed
  return follower
end

-- The same, for an operator that sends messages some time after their own.
function Stream:behind()
  local world = self.world
  local behind = Stream.new(world, function()
    local time = world.has_ended and math.huge or -math.huge
    return time, time
  end)
  behind.is_delayed = true
  return behind
end

-- Gives `limit(task)`: the watermark less `grace_ms`, or else less the allowance and at least `least_ms`. Calls
-- `moved(task, limit)` whenever that moves.
function Stream:on_limit(grace_ms, least_ms, moved)
  local limits = {}
  local function limit(task) return limits[task] or -math.huge end
  table.insert(self.world.advances, function()
    for task = 0, self.world.partitions - 1 do
      local highest, mark = self.watermark(task)
      local reached = grace_ms and highest - grace_ms or math.min(mark, highest - least_ms)
      if reached > limit(task) then
        limits[task] = reached
        moved(task, reached)
      end
    end
  end)
  return limit
end

-- `visit(message, derived)` pushes the new stream's messages.
function Stream:derive(visit)
  local derived = self:follower()
  self:listen(function(message) visit(message, derived) end)
  return derived
end

function Stream:filter(fn)
  return self:derive(function(message, derived)
    if fn(message.value, message.key, Stream.meta(message)) then derived:push(message) end
  end)
end

-- Pushes what a function made of a message, by the rules of `map`.
function Stream:push_mapped(message, value)
  if value == nil and message.value == nil then self.world.count "tombstones that survive" end
  if value ~= nil or message.value == nil then self:push(Stream.with(message, value)) end
end

function Stream:map(fn)
  return self:derive(function(message, derived)
    derived:push_mapped(message, fn(message.value, message.key, Stream.meta(message)))
  end)
end

function Stream:flat_map(fn)
  return self:derive(function(message, derived)
    for _, value in ipairs(fn(message.value, message.key, Stream.meta(message))) do
      derived:push(Stream.with(message, value))
    end
  end)
end

function Stream:merge(other)
  local merged = self:follower(other)
  for _, stream in ipairs { self, other } do stream:listen(function(message) merged:push(message) end) end
  return merged
end

-- Pushes a message under a new key, which becomes text, in that key's task.
function Stream:push_under(key, message)
  key = key and tostring(key)
  self:push { task = Stream.place(key, self.world.partitions), key = key, value = message.value, time = message.time }
end

function Stream:partition_by(_, fn)
  local moved = Stream.new(self.world, function()
    local lowest, lowest_mark = math.huge, math.huge
    for task = 0, self.world.partitions - 1 do
      local highest, mark = self.watermark(task)
      lowest, lowest_mark = math.min(lowest, highest), math.min(lowest_mark, mark)
    end
    return lowest, lowest_mark
  end)
  moved.is_delayed = true
  self:listen(function(message) moved:push_under(fn(message.value, message.key, Stream.meta(message)), message) end)
  return moved
end

function Stream:send_to(output)
  self:listen(function(message) self.world.send(output, message) end)
end

function Stream:set_aside(message, options)
  self.world.count "late messages"
  self.world.send(options.late or "__late", message)
end

return Stream
