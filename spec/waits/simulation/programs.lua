-- Draws the programs that job/steps.lua runs.
local pick = require("spec.time.same_answer.input").pick

local programs = {}

local random = math.random

local function one_in(n) return random(n) == 1 end

local draw_steps

local DRAW = {}

function DRAW.ask(palette)
  local refusal = one_in(5) and (palette.raises and one_in(2) and "raises" or "accepted") or nil
  return { method = pick { "GET", "POST" }, host = pick { "one", "one", "two" }, is_dependent = one_in(2),
    has_nonce = one_in(4) and palette.nonces, refusal = refusal, retries_itself = not refusal and one_in(8) }
end

function DRAW.sleep()
  return { ms = pick { 0, 1, 7, 40 } }
end

function DRAW.get(palette)
  local is_shared = random() < palette.sharing
  return { store = pick(palette.stores), among = is_shared and pick { 1, 2, 5 } or nil, is_chosen = one_in(3) }
end

DRAW.delete = DRAW.get

-- A constant often writes what was there, which need not be a conflict.
function DRAW.put(palette)
  local step = DRAW.get(palette)
  step.constant = one_in(5) and random(2) or nil
  return step
end

function DRAW.add(palette, budget)
  local step = DRAW.get(palette)
  step.body = draw_steps(palette, budget, random(0, 1))
  return step
end

function DRAW.scan(palette, budget)
  local store = pick(palette.stores)
  local step = pick(store == "numbers" and { { method = "range", from = 1, to = 4 }, { method = "range", to = 110 } }
    or { { method = "prefix", from = "shared" }, { method = "prefix", from = "ownk1" }, { method = "all" },
      { method = "range", from = "ownk3", to = "shared1" }, { method = "range", from = "shared2" } })
  step.store, step.limit, step.body = store, pick { 1, 3, 100 }, draw_steps(palette, budget, random(0, 2))
  return step
end

function DRAW.lookup(palette)
  return { table = pick(palette.tables), is_chosen = one_in(2) }
end

function DRAW.send()
  return { how = pick { "plain", "plain", "timed", "spread", "forward", "tombstone" } }
end

function DRAW.raise()
  return { one_in = pick { 2, 5, 11 } }
end

function DRAW.branch(palette, budget)
  return { body = draw_steps(palette, budget, random(3)) }
end

-- These catch errors, so their steps may raise under any policy.
function DRAW.pcall(palette, budget)
  return DRAW.branch(setmetatable({ raises = true }, { __index = palette }), budget)
end

DRAW.coroutine, DRAW.wrap = DRAW.pcall, DRAW.pcall

function DRAW.unschedule()
  return { among = one_in(2) and 3 or nil, is_chosen = true }
end

function DRAW.schedule(palette)
  local step = DRAW.unschedule()
  step.due, step.after_ms = palette.due, pick { 1, 100, 450, 2000, 100000 }
  return step
end

function DRAW.flush()
  return { method = pick { "flush_state", "flush_producers" } }
end

-- For each kind of step: its weight, and what the palette must have for it.
local KINDS = {
  { "ask", 8, "waits" }, { "sleep", 2, "waits" }, { "get", 6, "stores" }, { "put", 5, "writes" },
  { "add", 3, "writes" }, { "delete", 2, "writes" }, { "scan", 2, "stores" }, { "lookup", 3, "tables" },
  { "send", 3, "sends" }, { "raise", 2, "raises" }, { "retry", 1, "retries" }, { "branch", 2, "nests" },
  { "pcall", 1, "nests" }, { "coroutine", 1, "nests" }, { "wrap", 1, "nests" }, { "schedule", 4, "due" },
  { "unschedule", 1, "due" }, { "watermark", 2, "watermark" }, { "commit", 1, "coordinator" },
  { "flush", 1, "coordinator" },
}

local function new_step(kind, palette, budget)
  local step = DRAW[kind] and DRAW[kind](palette, budget) or {}
  palette.labels.last = palette.labels.last + 1
  step.kind, step.label = kind, palette.labels.last
  return step
end

function draw_steps(palette, budget, count)
  local steps = {}
  budget.depth = budget.depth + 1
  for _ = 1, budget.depth <= 3 and count or 0 do
    local has = setmetatable({ waits = budget.waits > 0, nests = budget.depth < 3 }, { __index = palette })
    local kinds = {}
    for _, kind in ipairs(KINDS) do
      for _ = 1, has[kind[3]] and kind[2] or 0 do kinds[#kinds + 1] = kind end
    end
    local kind = kinds[1] and pick(kinds)
    if kind then
      if kind[3] == "waits" then budget.waits = budget.waits - 1 end
      steps[#steps + 1] = new_step(kind[1], palette, budget)
    end
  end
  budget.depth = budget.depth - 1
  return steps
end

-- A program of up to `length` steps, and a last that sends if it can. The palette says what they may use:
--   labels    { last }, to number the steps
--   stores    a list of names, and `writes` if they may be written
--   sharing   the chance that a store's key is a shared one
--   tables    a list of ids
--   due       the store that keeps timers' times
-- and the flags sends, raises, retries, nonces, watermark and coordinator.
function programs.draw(palette, length)
  local budget = { waits = pick { 0, 1, 1, 2, 3, 3 }, depth = 0 }
  local program = draw_steps(palette, budget, random(length // 2, length))
  if budget.waits > 0 then table.insert(program, random(#program + 1), new_step("ask", palette, budget)) end
  if palette.sends then table.insert(program, new_step("send", palette, budget)) end
  return program
end

function programs.draw_many(palette, length, count)
  local list = {}
  for i = 1, count do list[i] = programs.draw(palette, length) end
  return list
end

-- The palette with some changes.
function programs.with(palette, changes)
  return setmetatable(changes, { __index = palette })
end

return programs
