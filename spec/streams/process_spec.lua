local graph = require "spec.support.graph"

-- Reminds of a key 10 ms after its "order", unless it is "paid" first.
local REMIND = [[:process("p", {
  init = function(self, context) self.scheduler = context.task.scheduler end,
  apply = function(self, value, key, emit, meta)
    if value == "bad" then error "oops" end
    if value == "order" then self.scheduler:schedule(key, meta.timestamp + 10, { time = "%s" }) end
    if value == "paid" then self.scheduler:delete(key) end
    emit(value .. " " .. key)
  end,
  on_timer = function(_, key, emit) emit("unpaid " .. key) end,
}):send_to "out"]]

local function start(source, time, config)
  return graph.start(source .. REMIND:format(time), { inputs = graph.TWO_INPUTS, config = config })
end

describe("process", function()
  after_each(graph.clean_up)

  local A, BOTH = 'graph:input "a"', 'graph:input "a":merge(graph:input "b")'

  it("fires an event timer with its own time before a later message, after a reload and a restart", function()
    local job = start(A, "event")
    job:send("a", "k", "order", { timestamp = 100 })
    job:send("a", "m", "order", { timestamp = 101 })
    job:send("a", "m", "paid", { timestamp = 109 })
    assert.is_true(job:reload {})
    job:restart()
    job:output "out"
    job:send("a", "k", "paid", { timestamp = 120 })

    local output = job:output "out"
    assert.are.same({ 2, "unpaid k", "k", 110, "paid k" },
      { #output, output[1].value, output[1].key, output[1].timestamp, output[2].value })
  end)

  it("holds a message that is past a timer until the other input is too, or all is silent", function()
    for _, release in ipairs {
      function(job) job:send("a", "m", "paid", { timestamp = 130 }) end,
      function(job) job:advance(60000) end,
      function(job) job:finish() end,
    } do
      local job = start(BOTH, "event")
      job:send("a", "k", "order", { timestamp = 100 })
      job:send("b", "k", "paid", { timestamp = 120 })
      assert.are.same({ "order k" }, graph.values(job))
      release(job)

      assert.are.same({ "unpaid k", "paid k" }, { table.unpack(graph.values(job), 1, 2) })
    end
  end)

  it("after a repartition gets messages in order of time, so that none overtakes one that sets a timer", function()
    local job = graph.start(A .. ':partition_by("r", by_key)' .. REMIND:format "event", { partitions = 2 })
    job:send("a", "k", "paid", { timestamp = 120, partition = 1 })
    job:send("a", "k", "order", { timestamp = 100, partition = 0 })
    job:advance(1100)
    assert.are.same({ "order k" }, graph.values(job))
    job:send("a", "k", "next", { timestamp = 130, partition = 0 })
    job:advance(1100)

    assert.are.same({ "unpaid k", "paid k", "next k" }, graph.values(job))
  end)

  it("does not hold the message of a wrong clock", function()
    local job = start(A, "event", { ["log.level"] = "error" })
    job:send("a", "k", "order", { timestamp = 100 })
    job:send("a", "k", "wrong", { timestamp = math.maxinteger })

    assert.are.same({ "order k", "wrong k" }, graph.values(job))
  end)

  it("keeps a store's entries until the timers that are left for further steps have fired", function()
    local job = graph.start([[graph:input "a":process("p", {
      init = function(self, context) self.scheduler, self.store = context.task.scheduler, context.task:store "s" end,
      apply = function(self, count, _, _, meta)
        for n = 1, count do
          self.store:put("k" .. n, n)
          self.scheduler:schedule("k" .. n, meta.timestamp + 10, { time = "event" })
        end
      end,
      on_timer = function(self, key, emit)
        if key == "k2000" and not WAITED then WAITED = true; error(neap.retry(5000)) end
        emit(self.store:get(key))
      end,
    }):filter(same):send_to "out"]], { declare = 'stores = { s = { ttl_ms = 20, ttl_time = "event" } }' })
    job:send("a", "k", 3000, { timestamp = 100 })
    job:send("a", "k", 0, { timestamp = 9000 })
    job:advance(10000)

    assert.are.equal(3000, #job:output "out")
  end)

  it("keeps a tombstone behind its key's held message and before the next, whatever its timestamp", function()
    local job = graph.start([[graph:input("a", { timestamp = same }):merge(graph:input "b"):process("p", {
      init = function(self, context) self.scheduler = context.task.scheduler end, on_timer = same,
      apply = function(self, time, key, emit)
        if time == 100 then self.scheduler:schedule(key, 110, { time = "event" }) end
        emit(("%s %s"):format(key, time))
      end,
    }):send_to "out"]], { inputs = graph.TWO_INPUTS })
    for _, sent in ipairs { { "k", 100 }, { "k", 120 }, { "m", 500 }, { "k" }, { "k", 130 }, { "n" } } do
      job:send("a", sent[1], sent[2], { timestamp = 1700000000000 })
    end
    job:finish()

    assert.are.same({ "k 100", "n nil", "k 120", "k nil", "k 130", "m 500" }, graph.values(job))
  end)

  it("puts a held message that fails in the dead letters, with its value", function()
    local job = start(BOTH, "event",
      { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead", ["log.level"] = "error" })
    job:send("a", "k", "order", { timestamp = 100 })
    job:send("b", "k", "bad", { timestamp = 120 })
    job:send("a", "m", "paid", { timestamp = 130 })

    assert.are.same({ "order k", "unpaid k", "paid m" }, graph.values(job))
    local letter = job:output("dead")[1]
    assert.are.same({ "k", "bad" }, { letter.key, letter.value })
  end)

  it("fires a timer on the clock with no message, also after a restart", function()
    local job = start(A, "processing")
    job:send("a", "k", "order")
    job:restart()
    job:advance(9)
    assert.are.same({ "order k" }, graph.values(job))
    job:advance(1)

    assert.are.same({ "unpaid k" }, graph.values(job))
  end)

  it("keeps the timers of two operators apart", function()
    local job = graph.start(A .. REMIND:format "event" .. "\n" .. A
      .. REMIND:format "event":gsub('"p"', '"q"'):gsub('== "paid"', '== "never"'):gsub('"out"', '"other"'))
    job:send("a", "k", "order", { timestamp = 100 })
    job:send("a", "k", "paid", { timestamp = 101 })
    job:finish()

    assert.are.same({ "order k", "paid k" }, graph.values(job))
    assert.are.same({ "order k", "paid k", "unpaid k" }, graph.values(job, "other"))
  end)

  it("ends the stream although a timer always sets itself again, but not while timers write to a store", function()
    for write, count in pairs { [""] = 1, ["if time < 150 then self.store:put(key, time) end"] = 5 } do
      local job = graph.start(([[graph:input "a":process("p", {
        init = function(self, context) self.scheduler, self.store = context.task.scheduler, context.task:store "s" end,
        apply = function(self, _, key) self.scheduler:schedule(key, 110, { time = "event" }) end,
        on_timer = function(self, key, emit, meta)
          local time = meta.timestamp; %s
          emit(time); self.scheduler:schedule(key, time + 10, { time = "event" })
        end,
      }):partition_by("q", by_key):send_to "out"]]):format(write), { declare = "stores = { s = {} }" })
      job:send("a", "k", 1, { timestamp = 100 })
      job:finish()

      assert.is_false(job:is_running())
      assert.are.equal(count, #job:output "out")
    end
  end)

  it("says what is wrong with a timer, at the script's line", function()
    for call, problem in pairs {
      ["schedule(nil, 1)"] = "a timer needs a key", ['schedule("k")'] = "a timer's time must be in ms, not nil",
      ['schedule("k", 1, same)'] = "the timers of a process are durable",
      ['schedule("k", 1, { time = "wall" })'] = "a timer's time must be \"event\" or",
    } do
      local job = graph.start(([[graph:input "a":process("p", { on_timer = same,
        init = function(self, context) self.scheduler = context.task.scheduler end,
        apply = function(self) self.scheduler:%s end })]]):format(call))

      assert.error_matches(function() job:send("a", "k", 1) end, "build.lua:3: " .. problem, nil, true)
    end
  end)
end)

describe("deduplicate", function()
  after_each(graph.clean_up)

  it("passes an id again only after within_ms, sets aside what it can no longer judge, and forgets", function()
    local job = graph.start('graph:input "a":deduplicate("d", same, { within_ms = 10, grace_ms = 0 }):send_to "out"',
      { config = { ["log.level"] = "error" } })
    for _, time in ipairs { 100, 100, 95, 110, 111, 500, 111 } do job:send("a", "k", "x", { timestamp = time }) end
    job:send("a", "k", nil, { timestamp = 500 })

    local times = {}
    for i, record in ipairs(job:output "out") do times[i] = record.timestamp end
    assert.are.same({ 100, 111, 500, 500 }, times)
    assert.are.equal(111, job:output("__late")[1].timestamp)
    assert.are.equal(1, job:metric("neap_streams_stored_entries", { operator = "d" }))
  end)
end)
