-- The runtime may undo a call that has returned. What a graph keeps in memory must then be undone with it.
local graph = require "spec.support.graph"
local script = require "spec.support.script"

local send_at, values = graph.send_at, graph.values

local COUNT = 'graph:input "a":window("w", neap.%s):aggregate(zero, count):map(brief):send_to "out"'
local TENS = COUNT:format 'tumbling(10, { late = "late" })'

local function start(body, policy)
  return graph.start(body, { config = { ["task.on.error"] = policy, ["task.callback.timeout.ms"] = 200 } })
end

-- Stands for a pause of the machine after the last instruction of the graph's next call. The time limit's own hook
-- then takes the place of this one.
local function stall_next_call(job)
  job:eval [[
    local sleep, has_stalled = require("luv").sleep, false
    local function stall()
      if has_stalled or debug.getinfo(2, "S").what ~= "Lua" or debug.getinfo(5, "") then return end
      has_stalled = true
      while debug.gethook() == stall do sleep(10) end
    end
    debug.sethook(stall, "r")
  ]]
end

describe("a graph's call that returns, and is then found to have timed out", function()
  after_each(graph.clean_up)

  it("leaves the panes that its message closed for the next message to send", function()
    local job = start(TENS, "skip")
    send_at(job, "k", { 1 })
    stall_next_call(job)
    send_at(job, "k", { 10 })
    script.mentions(script.log(job), "offset 1", "timed out")
    send_at(job, "k", { 2, 11 })

    assert.are.same({ "k 0-10 2" }, values(job))
    assert.are.same({}, values(job, "late"))
  end)

  it("does not move the watermark, even by too little to close a window", function()
    local job = start(COUNT:format "tumbling(100)", "skip")
    send_at(job, "k", { 1 })
    stall_next_call(job)
    send_at(job, "k", { 50 })
    script.mentions(script.log(job), "offset 1", "timed out")
    assert.is_true(graph.reload(job, TENS))
    send_at(job, "k", { 12 })

    assert.are.same({}, values(job, "late"))
  end)

  it("leaves the panes that its timer closed to be sent later", function()
    local job = start(COUNT:format 'tumbling(10, { time = "processing" })', "skip")
    send_at(job, "k", { 1 })
    job:advance(9)
    stall_next_call(job)
    job:advance(1)
    script.mentions(script.log(job), "timer failed", "timed out")
    send_at(job, "k", { 1 })
    job:advance(10)

    assert.are.same({ "k 0-10 1", "k 10-20 1" }, values(job))
  end)

  it("leaves the windows that the end of its input closed open for the next run", function()
    local job = start(TENS, "hold")
    send_at(job, "k", { 1 })
    stall_next_call(job)
    job:finish()
    script.mentions(script.log(job), "on_input_end failed", "timed out")
    job:restart()
    send_at(job, "k", { 2, 10 })

    assert.are.same({ "k 0-10 2" }, values(job))
  end)

  it("loses no watermark if it was a flush", function()
    local job = start(TENS, "hold")
    assert.is_true(graph.reload(job, TENS)) -- On probation, a flush that fails holds its task.
    send_at(job, "k", { 21 })
    stall_next_call(job)
    job:advance(5000)
    script.mentions(script.log(job), "flush failed", "timed out")
    assert.is_true(graph.reload(job, TENS))
    send_at(job, "k", { 1 })

    assert.are.equal(1, #job:output "late")
  end)
end)
