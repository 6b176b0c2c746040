-- Work that fans out is spread over calls of a bounded size, with the task's messages after all of them.
local graph = require "spec.support.graph"

local HOT = 3500

-- Notes the most results that one call has had.
local PROBE = [[:map {
  init = function() RESULTS, MOST = 0, 0 end,
  apply = function(self, value)
    if value == STALL_AT then error(neap.retry(1000)) end
    local step = this_call()
    if step ~= self.step then self.step, RESULTS = step, 0 end
    RESULTS = RESULTS + 1
    MOST = math.max(MOST, RESULTS)
    return value
  end,
}:send_to "out"]]

-- Each call has a function of its own at the bottom of the stack, or else an envelope of its own.
local PRELUDE = [[local function this_call()
  local level = 1
  while debug.getinfo(level + 3, "") do level = level + 1 end
  local name, value = debug.getlocal(level, 2)
  return name == "envelope" and value or debug.getinfo(level, "f").func
end; local a, b = graph:input "a", graph:input "b"; ]]

local function hot(key_of)
  local records = {}
  for n = 1, HOT do records[n] = { key = key_of(n), value = n, timestamp = 100 } end
  return records
end

local function one_key() return "k" end
local function many_keys(n) return "k" .. n end
local function send_partner(job) job:send("b", "k", 0, { timestamp = 100 }) end
local function finish(job) job:finish() end

local CASES = {
  ["a hot key's pairs"] = { 'a:join("j", b, same, { ttl_ms = 10 })', one_key, send_partner },
  ["a hot key's messages with no partner"] = { 'a:left_join("j", b, same, { ttl_ms = 10 })', one_key, finish },
  ["the panes at the end of the stream"] = {
    'a:window("w", neap.tumbling(10)):reduce(add):map(function(pane) return pane.value end)', many_keys, finish,
  },
  ["the timers at the end of the stream"] = {
    [[a:process("p", { init = function(self, context) self.scheduler = context.task.scheduler end,
      apply = function(self, n) self.scheduler:schedule(n, 200, { time = "event" }) end,
      on_timer = function(_, n, emit) emit(n) end })]], many_keys, finish,
  },
}

describe("a task sends in steps", function()
  after_each(graph.clean_up)

  local function start(case)
    local job = graph.start(PRELUDE .. case[1] .. PROBE,
      { inputs = graph.TWO_INPUTS, config = { ["job.guarantee"] = "exactly_once", ["log.level"] = "error" } })
    job:send_all("a", hot(case[2]))
    return job
  end

  local ALL = {}
  for n = 1, HOT do ALL[n] = n end

  for name, case in pairs(CASES) do
    it(name, function()
      local job = start(case)
      case[3](job)

      assert.are.same(ALL, graph.sorted(job))
      assert.are.equal(1000, job:eval "MOST")
    end)
  end

  it("and goes on from a checkpoint between two of them, before its next message", function()
    local job = start(CASES["a hot key's pairs"])
    job:eval "STALL_AT = 2500"
    send_partner(job)
    job:send("a", "k", HOT + 1, { timestamp = 100 })
    job:advance(5000)
    local values = graph.values(job)
    assert.are.equal(1999, #values)
    job:crash()
    job:restart()

    table.move(graph.values(job), 1, HOT + 1 - #values, #values + 1, values)
    assert.are.equal(HOT + 1, table.remove(values))
    assert.are.same(ALL, values)
  end)

  it("and stops, even under skip, rather than lose those after one that times out", function()
    local job = graph.start([[graph:input "a":window("w", neap.tumbling(10)):reduce(add)
      :filter(function(pane) while pane.value == 999 do end end)]],
      { config = { ["task.on.error"] = "skip", ["task.callback.timeout.ms"] = 1000, ["log.level"] = "error" } })
    job:send_all("a", hot(many_keys))

    assert.error_matches(function() job:finish() end, "continuation.*timed out")
  end)

  it("and under skip leaves out only the pair that fails in a later one", function()
    local job = graph.start([[graph:input "a":join("j", graph:input "b", function(n) return assert(n ~= 2500) and n end,
      { ttl_ms = 10 }):send_to "out"]],
      { inputs = graph.TWO_INPUTS, config = { ["task.on.error"] = "skip", ["log.level"] = "error" } })
    job:send_all("a", hot(one_key))
    send_partner(job)

    assert.are.equal(HOT - 1, #job:output "out")
    assert.are.equal(1, job:metric "neap_streams_failed_results_total")
  end)
end)
