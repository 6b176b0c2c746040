local graph = require "spec.support.graph"

describe("a graph's stateless operators", function()
  after_each(graph.clean_up)

  it("filter, map and flat_map in order, keeping the key", function()
    local job = graph.start [[
      graph:input "a"
        :filter(function(n) return n % 2 == 1 end)
        :map(function(n, key) return key .. n end)
        :flat_map(function(text) return { text, text .. "!" } end)
        :send_to "out"]]
    for n = 1, 3 do job:send("a", "k", n) end

    local output = job:output "out"
    assert.are.equal(4, #output)
    for i, value in ipairs { "k1", "k1!", "k3", "k3!" } do
      assert.are.same({ "k", value }, { output[i].key, output[i].value })
    end
  end)

  it("keep the key, timestamp and headers though no function looks at them", function()
    local job = graph.start 'graph:input "a":filter(same):map(count):send_to "out"'
    local headers = { { name = "tag", value = "1" } }
    job:send("a", "k", 1, { timestamp = 7, headers = headers })

    assert.are.same({ { key = "k", value = 2, timestamp = 7, partition = 0, headers = headers } }, job:output "out")
  end)

  it("drop a nil from map and an empty list from flat_map, but not false", function()
    local job = graph.start [[
      graph:input "a"
        :map(function(n) if n > 1 then return n > 2 end end)
        :flat_map(function(big) return big and {} or { big } end)
        :send_to "out"]]
    for n = 1, 3 do job:send("a", "k", n) end

    assert.are.same({ false }, graph.values(job))
  end)

  it("merge streams, and give each of a stream's branches every message", function()
    local job = graph.start([[
      local a, b = graph:input "a", graph:input "b"
      a:merge(b, a:map(function(n) return -n end)):send_to "out"
      b:send_to "other"]], { inputs = graph.TWO_INPUTS })
    job:send("a", "k", 1)
    job:send("b", "k", 2)

    assert.are.same({ -1, 1, 2 }, graph.sorted(job))
    assert.are.same({ 2 }, graph.values(job, "other"))
  end)

  it("may read one input twice", function()
    local job = graph.start 'graph:input "a":send_to "out"; graph:input "a":send_to "other"'
    job:send("a", "k", 1)

    assert.are.same({ { 1 }, { 1 } }, { graph.values(job), graph.values(job, "other") })
  end)

  it("warn of an input that they do not read, and pass over its messages", function()
    local job = graph.start('graph:input "a":send_to "out"', { inputs = graph.TWO_INPUTS })
    job:send("b", "k", 1)

    assert.are.same({}, graph.values(job))
    assert.matches("does not read the input 'b'", table.concat(job:log(), "\n"))
  end)

  it("give sink the collector and the coordinator", function()
    local job = graph.start([[
      graph:input "a":sink(function(value, key, collector, coordinator)
        collector:send("out", value, key)
        coordinator:commit(neap.CURRENT_TASK)
      end)]], { config = { ["task.commit.ms"] = -1 } })
    job:send("a", "k", "v")

    assert.are.same({ "k" }, graph.values(job))
    assert.are.equal(1, job:checkpoint "a")
  end)

  it("show functions the timestamp and headers, and keep both in the output", function()
    local job = graph.start [[
      graph:input("a", { timestamp = function(value, _, meta) return value.time + meta.timestamp end })
        :map(function(_, _, meta) return meta end)
        :send_to "out"]]
    local headers = { { name = "tag", value = "1" }, { name = "tag", value = "2" } }
    job:send("a", "k", { time = 500.7 }, { timestamp = 7, headers = headers })

    local record = job:output("out")[1]
    assert.are.same({ timestamp = 507, headers = headers }, record.value)
    assert.are.same({ 507, headers }, { record.timestamp, record.headers })
  end)

  it("pass a tombstone as nil, with its record's timestamp", function()
    local job = graph.start [[
      local a = graph:input("a", { timestamp = function(value) return value.time end })
      a:filter(function(value) return value == nil end):send_to "out"
      a:map(function(value, _, meta) return { gone = value == nil, at = meta.timestamp } end):send_to "other"]]
    job:send("a", "k", nil, { timestamp = 42 })

    assert.are.same({ { key = "k", timestamp = 42, partition = 0, headers = {} } }, job:output "out")
    assert.are.same({ { gone = true, at = 42 } }, graph.values(job, "other"))
  end)

  it("join a table's current row, or nil, and drop a nil result", function()
    local job = graph.start([[
      graph:input "a"
        :join_table("names", function(n, row, key) if n > 0 then return ("%s %s %d"):format(key, row, n) end end)
        :send_to "out"]], { declare = 'tables = { names = { topic = "names" } }' })
    job:send("a", "k", 1)
    job:send("names", "k", "Kay")
    job:send("a", "k", 2)
    job:send("a", "k", 0)
    job:send("names", "k", nil)
    job:send("a", "k", 4)

    assert.are.same({ "k nil 1", "k Kay 2", "k nil 4" }, graph.values(job))
  end)

  it("keep no state", function()
    local job = graph.start 'graph:input "a":map(same):send_to "out"'

    assert.error_matches(function() job:store "__operators" end, "__operators")
  end)
end)

describe("function objects", function()
  after_each(graph.clean_up)

  local STEP = [[
    local function step(n, fails) return {
      init = function(self, context)
        self.task = context.task.model.name
        assert(fails ~= "init", "init of " .. n .. " fails")
        print("step init " .. n)
      end,
      apply = function(self, value, _, meta) return ("%s %s@%d"):format(value, self.task, meta.timestamp) end,
      close = function() print("step close " .. n); assert(fails ~= "close", "close of " .. n .. " fails") end,
    } end
  ]]

  local function steps(job)
    local seen = {}
    for _, line in ipairs(job:log()) do seen[#seen + 1] = line:match "step (%a+ %d)$" end
    return table.concat(seen, ", ")
  end

  it("are initialised in graph order and closed in reverse", function()
    local job = graph.start(STEP .. [[
      graph:input "a":map(step(1)):map(step(2)):send_to "out"
      graph:input "b":map(step(3)):map(step(4)):send_to "out"]], { inputs = graph.TWO_INPUTS })
    job:stop()

    assert.are.equal("init 1, init 2, init 3, init 4, close 4, close 3, close 2, close 1", steps(job))
  end)

  it("belong to one task each", function()
    local job = graph.start(STEP .. 'graph:input "a":map(step(1)):send_to "out"', { partitions = 2 })
    job:send("a", "k", "x", { partition = 1, timestamp = 5 })
    job:send("a", "k", "y", { partition = 0, timestamp = 6 })

    assert.are.same({ "x Partition 1@5", "y Partition 0@6" }, graph.values(job))
  end)

  it("are initialised once though used twice", function()
    local job = graph.start(STEP .. 'local one = step(1); graph:input "a":map(one):map(one):send_to "out"')
    job:stop()

    assert.are.equal("init 1, close 1", steps(job))
  end)

  it("are closed again when a later one fails to start", function()
    local job = graph.start(STEP .. 'graph:input "a":send_to "out"')
    local failing = graph.modules(STEP .. 'graph:input "a":map(step(1)):map(step(2)):map(step(3, "init")):map(step(4))')

    assert.error_matches(function() job:restart { modules = failing } end, "init of 3 fails")
    assert.are.equal("init 1, init 2, close 2, close 1", steps(job))
  end)

  it("are all closed though some raise, and the first error is reported", function()
    local job = graph.start(STEP .. 'graph:input "a":map(step(1)):map(step(2, "close")):map(step(3, "close"))')

    assert.error_matches(function() job:stop() end, "close of 3 fails")
    assert.are.equal("init 1, init 2, init 3, close 3, close 2, close 1", steps(job))
  end)

  it("get the same Context as a task", function()
    local job = graph.start([[
      graph:input "a":map {
        init = function(self, context)
          self.totals, self.seen = context.task:store "totals", context.task.metrics:counter "seen"
          self.step = context.job.config:get_integer "app.step"
          assert(type(context) == "userdata" and context.job.name == "graph")
        end,
        apply = function(self, _, key)
          self.seen:inc()
          self.totals:put(key, (self.totals:get(key) or 0) + self.step)
        end,
      }]], { declare = "stores = { totals = {} }", config = { ["app.step"] = 5 } })
    graph.send_at(job, "k", { 1, 2 })

    assert.are.equal(10, job:store("totals"):get "k")
    assert.are.equal(2, job:metric "seen")
  end)

  it("stand in for the function of every operator", function()
    local job = graph.start([[
      local function object(fn)
        return {
          init = function(self) self.fn = fn end,
          apply = function(self, ...) return self.fn(...) end,
        }
      end
      local a = graph:input("a", { timestamp = object(same) })
        :filter(object(same)):flat_map(object(function(n) return { n } end))
        :partition_by("again", object(by_key)):join_table("names", object(same))
      a:join("self", a, object(same), { ttl_ms = 1, grace_ms = 99 })
        :window("w", neap.session(10, { grace_ms = 99 })):aggregate(object(zero), object(count), object(add))
        :map(object(brief))
        :sink(object(function(value, key, collector) collector:send("out", key, value) end))
    ]], { declare = 'tables = { names = { topic = "names" } }' })
    for _, time in ipairs { 1, 15, 8 } do job:send("a", "k", time) end
    job:finish()

    assert.are.same({ "k 1-25 3" }, graph.values(job))
  end)
end)
