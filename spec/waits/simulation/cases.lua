-- Draws a case: { plan, tasks, inputs, records, rows, ending }. The plan is for the job in job/.
local core = require "neap.core"
local graphs = require "spec.waits.simulation.graphs"
local pick = require("spec.time.same_answer.input").pick
local programs = require "spec.waits.simulation.programs"

local cases = {}

local random = math.random

local START_MS = 1700000000000
local STEP_MS = 100 -- Between messages, on average.
local PROGRAMS = 6

cases.NOW_MS = START_MS + 3600 * 1000
cases.TIMEOUT_MS = 5000

local function one_in(n) return random(n) == 1 end

local function draw_key(case)
  if case.has_keyless and one_in(4) then return nil end
  return "k" .. (case.has_hot_key and one_in(2) and 1 or random(case.keys))
end

local function draw_records(case, stream, count, partitioner)
  local records, offsets, has_value, time = {}, {}, {}, START_MS
  for i = 1, count do
    local key = draw_key(case)
    local partition = key and partitioner:partition(key, case.tasks) or random(0, case.tasks - 1)
    local offset = offsets[partition] or 0
    offsets[partition], time = offset + 1, time + random(0, 4) * STEP_MS // 2
    local at = time - (one_in(3) and random(0, case.disorder_ms) or 0)
    local record = { key = key, partition = partition, timestamp = at + (case.has_time and 17 or 0),
      headers = { { name = "task", value = tostring(partition) } } }
    -- A tombstone before any value has no time at all, so what it writes expires by the clock.
    local is_tombstone = case.has_tombstones and one_in(12) and has_value[partition]
    if case.has_bad_records and one_in(12) then
      record.raw_value = pick { "{", case.has_time and "{}" or "[" }
    elseif not is_tombstone then
      has_value[partition] = true
      local id = ("%s%d.%d"):format(stream, partition, offset)
      record.value = { id = id, offset = offset, at = at, program = random(PROGRAMS) }
    end
    records[i] = record
  end
  return records
end

local function draw_rows(span_ms)
  local rows = {}
  for i = 1, 12 do
    rows[i] = { key = "row" .. random(0, 3), value = { sum = i }, timestamp = START_MS + span_ms * (i - 2) // 12 }
  end
  return rows
end

local function add_tables(case, palette)
  local tables, ids = case.plan.descriptor.tables, {}
  if one_in(3) then
    tables.remote = { module = "remote", cache = one_in(2) and { size = pick { 2, 100 }, ttl_ms = 300 } or nil }
    ids[#ids + 1] = "remote"
  end
  if case.kind ~= "basic" and one_in(3) then
    tables.rows, ids[#ids + 1] = { topic = "rows", global = true }, "rows"
  end
  palette.tables = ids[1] and ids
end

local function add_task(case, palette)
  local plan, descriptor = case.plan, case.plan.descriptor
  plan.method = case.kind == "batches" and "put" or "process"
  descriptor.task, descriptor.outputs.spread = "task", {}
  descriptor.config["task.batch.size"] = pick { 1, 4, 20 }
  palette = programs.with(palette, { sends = true, nonces = true, coordinator = one_in(3) })

  -- Where a batch ends is a matter of timing, and so is the watermark that it sees.
  if plan.method == "process" then
    palette.watermark = one_in(2)
    if one_in(2) then
      descriptor.stores.due, palette.due = {}, "due"
      plan.timer = programs.draw(programs.with(palette, { watermark = false }), 5)
    end
  end
  plan.programs = programs.draw_many(palette, pick { 3, 6, 10 }, PROGRAMS)

  local traceless = { labels = palette.labels, sharing = 1 }
  plan.init = one_in(3) and programs.draw(traceless, 2) or nil
  if one_in(5) then
    descriptor.config["task.window.ms"] = 400
    plan.window = programs.draw(programs.with(traceless, { stores = { "state" } }), 2)
  end
end

local function add_stores(case, palette)
  local stores = case.plan.descriptor.stores
  stores.state, palette.stores, palette.writes = {}, { "state" }, true
  if one_in(3) then stores.numbers, palette.stores[2] = { key = "integer" }, "numbers" end
  if case.kind ~= "batches" and one_in(3) then
    stores.recent = { ttl_ms = pick { 150, 1000 }, ttl_time = "event" }
    table.insert(palette.stores, "recent")
  end
end

-- `kind` is "basic", for what the model knows; "task"; "batches"; or "graph".
function cases.draw(kind)
  local is_basic = kind == "basic"
  local case = {
    kind = kind,
    tasks = pick { 1, 1, 2, 3 },
    inputs = not is_basic and one_in(2) and { "a", "b" } or { "a" },
    keys = pick { 3, 12, 1000 },
    has_hot_key = one_in(4),
    has_time = one_in(2),
    has_tombstones = not is_basic and one_in(2),
    disorder_ms = not is_basic and one_in(2) and 4 * STEP_MS or 0,
    records = {},
  }
  local can_fail = kind == "task" and case.tasks == 1
  local policy = pick { "none", "skip", "dead_letter", "dead_letter", can_fail and one_in(2) and "fail" or "none" }
  local survives_errors = policy == "skip" or policy == "dead_letter"
  case.has_bad_records = survives_errors and not is_basic and one_in(2)
  case.has_keyless = (kind ~= "graph" or survives_errors) and one_in(3)
  case.raises = policy ~= "none"

  case.plan = { timeout_ms = cases.TIMEOUT_MS, descriptor = {
    name = "waits", inputs = {}, outputs = { out = {}, dead = {} }, stores = {}, tables = {},
    config = {
      ["task.on.error"] = survives_errors and policy or "fail",
      ["task.dead.letter.stream"] = policy == "dead_letter" and "dead" or nil,
      ["reload.probation.ms"] = 0,
      ["log.level"] = "error",
    },
  } }
  local palette = { labels = { last = 0 }, sharing = pick { 0, 0.2, 0.7 }, raises = case.raises, retries = one_in(3) }
  if not one_in(10) then add_stores(case, palette) end
  add_tables(case, palette)
  if kind == "graph" then graphs.add(case, palette) else add_task(case, palette) end
  if case.plan.window then case.plan.descriptor.stores.state = {} end

  local partitioner = core.new_rig(1, 0)
  local count = pick(kind == "graph" and { 8, 16, 32 } or { 12, 24, 70 }) // #case.inputs
  for _, id in ipairs(case.inputs) do
    local priority = id == "b" and not case.plan.timer and one_in(4) and 1 or nil
    case.plan.descriptor.inputs[id] = { time = case.has_time and "at" or nil, priority = priority }
    case.records[id] = draw_records(case, id, count, partitioner)
  end
  partitioner:close()
  case.rows = case.plan.descriptor.tables.rows and draw_rows(count * STEP_MS)

  -- The order of two inputs is fixed only in a backlog. "caught-up" leaves timers in their store, to compare.
  local is_single = #case.inputs == 1 and not case.is_moved
  case.ending = is_single and pick { "end", "live", is_basic and "live" or "caught-up" } or "end"
  return case
end

return cases
