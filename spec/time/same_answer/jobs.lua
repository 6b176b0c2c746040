-- Draws a job for a case's input, as source text. All that it sends is text, to the output `out`.
local input = require "spec.time.same_answer.input"

local jobs = {}

local pick, random = input.pick, math.random

-- `step` is where a run can make the job stall; see runs.lua.
local PRELUDE = [[
local neap, step = require "neap", require("trap").step
local function mix(a, b) return (a + b) % 1000000007 end
]]

local function fill(template, values)
  return (template:gsub("%$([%w_]+)", values))
end

-- Tasks. Inputs are read in any order, so a timer or an entry that can be replaced belongs to one input: it goes by
-- `name`. What the inputs share is only added to, and is read as of a timer's time.

local TASK = [[
local Task, handlers = {}, {}

function Task:init(context)
  for _, id in ipairs { "totals", "quiet", "seen", "recent" } do self[id] = context.task:store(id) end
  self.tables = { $tables }
  self.scheduler, self.partition = context.task.scheduler, context.task.model.changelog_partition
end

function Task:say(collector, ...)
  collector:send("out", nil, self.partition .. " " .. table.concat({ ... }, " "))
end

function Task:rows(key)
  local sum = 0
  for _, rows in ipairs(self.tables) do sum = mix(sum, (rows:get(key) or { n = 0 }).n) end
  return sum
end

function Task:wait(name, key, at, repeats)
  self.quiet:put(name, { key = key, at = at, repeats = repeats })
  self.scheduler:schedule("quiet " .. name, at, { time = "event" })
end

function Task:forget(name)
  self.quiet:delete(name)
  self.scheduler:delete("quiet " .. name)
end

$handlers
function Task:process(envelope, collector)
  local name = envelope.stream .. "/" .. envelope.key
  if envelope.value == nil then
    self:forget(name)
    self.recent:delete(name)
  else
    handlers[envelope.stream](self, collector, name, envelope.key, envelope.value.n, envelope.time)
  end
  step()
end

function Task:on_timer(timer, collector)
  local kind, name, at = timer:match "^(%a+) (%S+) ?(%d*)"
  if kind == "quiet" then
    local wait = self.quiet:get(name)
    self:say(collector, timer, wait.at, self:rows(wait.key), self.recent:get(name) or "-")
    self.quiet:delete(name)
    if wait.repeats > 0 then self:wait(name, wait.key, wait.at + $again_ms, wait.repeats - 1) end
  else
    local sum = 0
    for _, seen in self.seen:prefix(name .. " ") do
      if seen.time < tonumber(at) then sum = mix(sum, seen.n) end
    end
    self:say(collector, timer, sum, self:rows(name))
  end
  step()
end

return Task
]]

local HANDLER = [[
function handlers.$id(self, collector, name, key, n, time)
  self.totals:put(key, mix(self.totals:get(key) or 0, n + self:rows(key)))
  self.seen:put(("%s %d %d"):format(key, time, n), { time = time, n = n })
$statements
end
]]

local STATEMENTS = {
  '  self:say(collector, "message", name, n, time, self:rows(key))',
  "  if n % 5 == 0 then self:forget(name) else self:wait(name, key, time + $delay_ms, n % $repeats) end",
  '  if n % 3 == 0 then\n    self.scheduler:schedule(("sum %s %d"):format(key, time + $delay_ms), time + $delay_ms, '
    .. '{ time = "event" })\n  end',
  '  self:say(collector, "recent", name, n, self.recent:get(name) or "-")\n'
    .. "  if n % 2 == 0 then self.recent:put(name, n) end",
}

local function draw_task(case)
  local handlers, tables = {}, {}
  for i, source in ipairs(case.inputs) do
    local statements = {}
    for _, statement in ipairs(STATEMENTS) do
      local values = { delay_ms = random(3, 20) * 1000, repeats = random(4) }
      if random(4) > 1 then statements[#statements + 1] = fill(statement, values) end
    end
    handlers[i] = fill(HANDLER, { id = source.id, statements = table.concat(statements, "\n") })
  end
  for i, rows in ipairs(case.tables) do tables[i] = ("context.task:table %q"):format(rows.id) end
  case.stores = { totals = {}, quiet = {}, seen = {}, recent = { ttl_ms = random(3, 20) * 1000 } }
  return fill(TASK, { handlers = table.concat(handlers), tables = table.concat(tables, ", "),
    again_ms = random(1, 9) * 1000 })
end

-- Graphs. A stream is { name, partitions, has_input }: `partitions` is nil where a key may be in several tasks, and
-- `has_input` says that some of its messages are not panes, and so may be out of order. Every fold is a sum.

local GRAPH = [[
local function zero() return 0 end
local function fold(sum, v) step(); return mix(sum, v.n) end
local function of_pane(pane) step(); return { n = mix(pane.value, pane.start_ms + 3 * pane.end_ms) } end
local function with_row(v, row) step(); return v and { n = mix(v.n, row and row.n or 0) } end
local function of_pair(left, right) step(); return { n = mix(left and left.n or 1, right and 3 * right.n or 2) } end

local function show(tag, stream)
  stream:map(function(v, key, meta)
    step()
    return v and table.concat({ tag, key, meta.timestamp, v.n }, " ") or table.concat({ tag, key, "deleted" }, " ")
  end):send_to "out"
end

local function total(tag)
  return {
    init = function(self, context) self.totals = context.task:store "totals" end,
    apply = function(self, v, key)
      self.totals:put(tag .. " " .. key, mix(self.totals:get(tag .. " " .. key) or 0, v and v.n or 1))
      step()
      return true
    end,
  }
end

return function(graph)
$lines
end
]]

local Builder = {}
Builder.__index = Builder

-- `changes` are to what the new stream inherits from `stream`.
function Builder:add(stream, call, changes)
  local name = "s" .. #self.lines + 1
  table.insert(self.lines, ("  local %s = %s%s"):format(name, stream.name, fill(call, { id = name })))
  local added = { name = name, partitions = stream.partitions, has_input = stream.has_input }
  for field, value in pairs(changes or {}) do added[field] = value or nil end
  return added
end

function Builder:show(stream)
  table.insert(self.lines, ("  show(%q, %s)"):format(stream.name, stream.name))
  return stream
end

function Builder:transform(stream)
  return self:add(stream, pick {
    ":filter(function(v) return not v or v.n % 4 > 0 end)",
    ":map(function(v) return v and { n = mix(v.n, v.n + 1) } end)",
    ":flat_map(function(v) return v and v.n % 3 > 0 and { v, { n = v.n + 1 } } or {} end)",
  })
end

function Builder:partition_by(stream)
  if self.repartitions == 2 then return stream end
  self.repartitions = self.repartitions + 1
  local call = ':partition_by("$id", function(v, key) step(); return v and "k" .. v.n %% %d + 1 or key end)'
  local moved = self:add(stream, call:format(random(input.KEYS)), { partitions = self.case.tasks })
  return self:add(moved, ':filter(total "$id")')
end

function Builder:join_table(stream)
  if not self.case.tables[1] then return stream end
  return self:add(stream, (":join_table(%q, with_row)"):format(pick(self.case.tables).id))
end

-- An option that covers the disorder, or none where the default does.
function Builder:grace(has_input)
  local disorder = has_input and self.case.disorder or "none"
  if disorder ~= "graced" and random(3) > 1 then return "" end
  return "grace_ms = " .. (disorder == "none" and 0 or input.MOST_DISORDER_MS) + random(0, 1) * random(10000)
end

function Builder:window(stream)
  if not stream.partitions then stream = self:partition_by(stream) end
  if not stream.partitions then return stream end
  local options = (", { %s }"):format(self:grace(stream.has_input))
  local step_ms = pick { 3000, 5000, 10000, 30000 }
  local spec = pick {
    ("tumbling(%d%s)):aggregate(zero, fold)"):format(step_ms, options),
    ("hopping(%d, %d%s)):aggregate(zero, fold)"):format(step_ms * random(2, 3), step_ms, options),
    ("session(%d%s)):aggregate(zero, fold, mix)"):format(random(3, 12) * 1000, options),
  }
  return self:show(self:add(stream, ':window("$id", neap.' .. spec .. ":map(of_pane)", { has_input = false }))
end

function Builder:merge(stream, other)
  return self:add(stream, (":merge(%s)"):format(other.name), {
    partitions = stream.partitions == other.partitions and stream.partitions,
    has_input = stream.has_input or other.has_input,
  })
end

-- Sides whose keys cannot meet are merged instead.
function Builder:join(stream, other)
  local function spread(side) return side.partitions == self.case.tasks and side or self:partition_by(side) end
  local function can_meet() return stream.partitions and stream.partitions == other.partitions end
  if not can_meet() then stream, other = spread(stream), spread(other) end
  if not can_meet() then return self:merge(stream, other) end
  local has_input = stream.has_input or other.has_input
  local call = (':%s("$id", %s, of_pair, { before_ms = %d, after_ms = %d, %s })'):format(
    pick { "join", "left_join", "outer_join" }, other.name, random(0, 8) * 1000, random(0, 8) * 1000,
    self:grace(has_input))
  return self:show(self:add(stream, call, { has_input = has_input }))
end

local OPERATORS = { "transform", "partition_by", "partition_by", "join_table", "join_table", "window", "window" }

local function draw_graph(case)
  local builder, streams = setmetatable({ case = case, lines = {}, repartitions = 0 }, Builder), {}
  for i, source in ipairs(case.inputs) do
    streams[i] = builder:add({ name = "graph" }, (":input(%q, %s)"):format(source.id, source.clock.options or "{}"),
      { partitions = source.partitions, has_input = true })
  end
  for _ = 1, random(3, 7) do
    local stream = table.remove(streams, random(#streams))
    if streams[1] and random(2) == 1 then
      stream = builder[pick { "merge", "join" }](builder, stream, table.remove(streams, random(#streams)))
    end
    if random(6) == 1 then table.insert(streams, stream) end -- A branch.
    table.insert(streams, builder[pick(OPERATORS)](builder, stream))
  end
  local last = table.remove(streams)
  for _, stream in ipairs(streams) do last = builder:merge(last, stream) end
  builder:window(builder:show(builder:add(last, ":filter(function() return true end)")))
  case.stores = { totals = {} }
  return fill(GRAPH, { lines = table.concat(builder.lines, "\n") })
end

local DESCRIPTOR = [[
return require("neap").application {
  name = "drawn",
  $field = "code",
  inputs = { $inputs },
  tables = { $tables },
  stores = { $stores },
  outputs = { out = { value = "string" } },
  config = { ["job.guarantee"] = "$guarantee" },
}
]]

local function describe(case)
  local inputs, tables, stores = {}, {}, {}
  for i, source in ipairs(case.inputs) do inputs[i] = ("%s = { %s }"):format(source.id, source.clock.declare or "") end
  for i, rows in ipairs(case.tables) do
    tables[i] = ("%s = { topic = %q, global = %s, %s }"):format(rows.id, rows.id, rows.global, rows.clock.declare or "")
  end
  for id, store in pairs(case.stores) do
    local fields = store.ttl_ms and ('ttl_ms = %d, ttl_time = "event"'):format(store.ttl_ms) or ""
    stores[#stores + 1] = ("%s = { %s }"):format(id, fields)
  end
  table.sort(stores)
  return fill(DESCRIPTOR, {
    field = case.kind == "task" and "task" or "streams", guarantee = case.guarantee,
    inputs = table.concat(inputs, ", "), tables = table.concat(tables, ", "), stores = table.concat(stores, ", "),
  })
end

-- A whole case: input.draw's, with `guarantee`, `stores`, and the sources `descriptor` and `code`.
function jobs.draw(kind)
  local case = input.draw(kind)
  case.guarantee = pick { "at_least_once", "exactly_once" }
  case.code = PRELUDE .. (kind == "task" and draw_task or draw_graph)(case)
  case.descriptor = describe(case)
  return case
end

return jobs
