local command = require "spec.support.command"
local kafka = require "spec.support.kafka"

-- Counts, but first waits for a file, so that the broker can go away while the input is already here.
local GATED = [[
  local Count = require "count"
  local Gated = { close = Count.close }
  function Gated:init(context)
    Count.init(self, context)
    self.gate = context.job.config:get "app.gate"
    if context.job.config:get "app.never.closes" then
      Gated.last = setmetatable({}, { __gc = function() require("socket").sleep(600) end })
    end
  end
  function Gated:process(envelope, collector)
    if not self.open then print "at the gate" end
    while not self.open do
      self.open = io.open(self.gate)
      require("socket").sleep(0.01)
    end
    Count.process(self, envelope, collector)
  end
  return Gated]]

local RECORDS = 1000

describe("while the broker is away", function()
  local broker
  lazy_setup(function() broker = kafka.start_broker() end)
  lazy_teardown(function()
    broker:destroy()
    command.clean_up()
  end)
  after_each(command.clean_up)

  local function start_gated(settings)
    local job = kafka.job { broker = broker, task = GATED, files = { ["count.lua"] = kafka.COUNT },
      stores = { totals = {} }, config = { ["task.commit.ms"] = 100 } }
    local run = { job = job, expected = {} }
    job:produce("input", kafka.keyed_lines(RECORDS, 7, run.expected))
    settings["app.gate"] = job.folder .. "/gate"
    run.process = job:spawn(settings)
    run.process:wait_for_log "at the gate"
    return run
  end

  local function open_gate(run) command.write(run.job.folder .. "/gate", "") end

  -- Returns how many outputs there were in all.
  local function assert_nothing_lost(run)
    run.job:await_checkpoint(run.process)
    assert.are.same(run.expected, kafka.totals(run.process:stop().stderr))
    local outputs, distinct, count = run.job:values("output", "%k %s"), {}, 0
    for _, output in ipairs(outputs) do
      count = count + (distinct[output] and 0 or 1)
      distinct[output] = true
    end
    assert.are.equal(RECORDS, count)
    return #outputs
  end

  -- All share one outage, which is what takes the time.
  it("for 30 s, jobs wait, go on and lose nothing, and those that are told to stop do so", function()
    local small_queue = start_gated { ["kafka.producer.queue.buffering.max.messages"] = 10 }
    local transactional = start_gated { ["job.guarantee"] = "exactly_once" }
    local expiring = start_gated { ["kafka.producer.message.timeout.ms"] = 1000,
      ["kafka.consumer.session.timeout.ms"] = 120000 }
    local stopped = start_gated { ["task.shutdown.ms"] = 1000 }
    local stuck = start_gated { ["task.shutdown.ms"] = 1000, ["app.never.closes"] = true }

    local back_at_ms = command.now_ms() + 30000
    broker:stop()
    for _, run in ipairs { small_queue, transactional, expiring, stopped, stuck } do open_gate(run) end
    expiring.process:wait_for_log "was not delivered"
    stuck.process:signal "TERM"
    assert.not_matches("exits without waiting", stopped.process:stop().stderr, 1, true)
    assert.matches("exits without waiting", stuck.process:wait().stderr, 1, true)
    command.sleep(math.max(0, math.ceil(back_at_ms - command.now_ms())))
    broker:start()

    assert_nothing_lost(small_queue)
    assert_nothing_lost(expiring)
    assert.are.equal(RECORDS, assert_nothing_lost(transactional))
    assert.are.equal(0, kafka.sum(stopped.job:committed "input")) -- It may have checkpointed before its first message.
  end)

  it("in the middle of commits, their outcome is learnt when it returns", function()
    local runs = {}
    for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
      local job = kafka.job { broker = broker, stores = { totals = {} }, config = { ["job.guarantee"] = guarantee },
        files = { ["count.lua"] = kafka.COUNT }, task = [[
          local Count = require "count"
          return { init = Count.init, close = Count.close, process = function(self, envelope, collector, coordinator)
            Count.process(self, envelope, collector)
            require("socket").sleep(0.001)
            coordinator:commit(require("neap").CURRENT_TASK)
          end }]] }
      local run = { job = job, expected = {} }
      job:produce("input", kafka.keyed_lines(60, 7, run.expected))
      run.process = job:spawn()
      runs[#runs + 1] = run
    end
    for _, run in ipairs(runs) do
      run.process:wait_for_log "started"
      for _ = 1, 3 do
        broker:signal "STOP"
        command.sleep(250)
        broker:signal "CONT"
        command.sleep(30)
      end
    end
    for _, run in ipairs(runs) do
      run.job:await_checkpoint(run.process)
      assert.are.same(run.expected, kafka.totals(run.process:stop().stderr))
    end
    assert.are.equal(60, #runs[2].job:values "output")
  end)
end)
