local graph = require "spec.support.graph"

local MINUTE = 60 * 1000

describe("a stream-stream join", function()
  after_each(graph.clean_up)

  local function start(options, fn, method)
    return graph.start(('graph:input "a":%s("j", graph:input "b", %s, { %s }):send_to "out"'):format(method or "join",
      fn or 'function(left, right, key) return ("%s %s %s"):format(key, left, right) end', options),
      { inputs = graph.TWO_INPUTS })
  end

  it("gives three results for three items and then one payment", function()
    local job = start "ttl_ms = 1000"
    for n = 1, 3 do job:send("a", "k", "item" .. n, { timestamp = n }) end
    job:send("b", "k", "paid", { timestamp = 10 })

    assert.are.same({ "k item1 paid", "k item2 paid", "k item3 paid" }, graph.values(job))
  end)

  for _, first in ipairs { "a", "b" } do
    it("matches 100 purchases to 1,000 hourly views when the topic " .. first .. " was loaded first", function()
      local job, records = start "before_ms = 0, after_ms = 10000", { a = {}, b = {} }
      for hour = 1, 1000 do
        table.insert(records.a, { key = "k", value = hour, timestamp = hour * 60 * MINUTE })
        local purchase = { key = "k", value = hour, timestamp = hour * 60 * MINUTE + 5000 }
        if hour % 10 == 0 then table.insert(records.b, purchase) end
      end
      job:send_all(first, records[first])
      job:send_all(first == "a" and "b" or "a", records[first == "a" and "b" or "a"])

      local expected = {}
      for i = 1, 100 do expected[i] = ("k %d %d"):format(10 * i, 10 * i) end
      assert.are.same(expected, graph.values(job))
    end)
  end

  it("gives one result with nil for an order with no payment, once none can come", function()
    local job = start("before_ms = 0, after_ms = 10, grace_ms = 5", nil, "left_join")
    job:send("a", "unpaid", "order", { timestamp = 100, headers = { trace = "t1" } })
    job:send("a", "paid", "order", { timestamp = 100 })
    job:send("b", "paid", "payment", { timestamp = 110 })
    job:send("a", "next", "order", { timestamp = 200 })
    job:send("b", "other", "payment", { timestamp = 115 })
    assert.are.same({ "paid order payment" }, graph.values(job))

    job:send("b", "other", "payment", { timestamp = 116 })
    local output = job:output "out"
    assert.are.same({ 1, "unpaid order nil", 100, { { name = "trace", value = "t1" } } },
      { #output, output[1].value, output[1].timestamp, output[1].headers })

    job:send("b", "unpaid", "payment", { timestamp = 105 })
    job:finish()
    assert.are.same({ "next order nil" }, graph.values(job))
    assert.are.equal("unpaid", job:output("__late")[1].key)
  end)

  it("holds back a window after it until its results with nil have come", function()
    local job = graph.start([[graph:input "a":left_join("j", graph:input "b", same, { before_ms = 0, after_ms = 100 })
      :window("w", neap.tumbling(10)):count():map(brief):send_to "out"]], { inputs = graph.TWO_INPUTS })
    for _, time in ipairs { 5, 50, 300 } do
      job:send("a", "k", 1, { timestamp = time })
      job:send("b", "other", 1, { timestamp = time })
    end

    assert.are.same({ "k 0-10 1", "k 50-60 1" }, graph.values(job))
    assert.are.same({}, job:output "__late")
  end)

  it("keeps messages for good where a bound is math.huge, and finds none late", function()
    local job = start "before_ms = math.huge, after_ms = math.huge"
    job:send("a", "k", "L", { timestamp = 1 })
    job:send("a", "other", "L", { timestamp = 1000 * MINUTE })
    job:send("b", "k", "R", { timestamp = 1000 * MINUTE })
    job:send("b", "k", "R2", { timestamp = 2 })

    assert.are.same({ "k L R", "k L R2" }, graph.values(job))
    assert.are.equal(0, job:metric "neap_streams_late_messages_total")
  end)

  it("keeps a side with no bound past the end of the stream", function()
    local job = start("before_ms = math.huge, after_ms = 0", nil, "left_join")
    job:send("b", "k", "R", { timestamp = 100 })
    job:finish()
    job:restart()
    job:send("a", "k", "L", { timestamp = 100000 })

    assert.are.same({ "k L R" }, graph.values(job))
  end)

  it("under skip leaves out only the pairs of a bad message", function()
    local job = graph.start('graph:input "a":left_join("j", graph:input "b", add, { ttl_ms = 100 }):send_to "out"',
      { inputs = graph.TWO_INPUTS, config = { ["task.on.error"] = "skip", ["log.level"] = "error" } })
    for _, value in ipairs { 1, "bad", 2 } do job:send("a", "k", value) end
    job:send("b", "k", 10)
    job:finish()

    assert.are.same({ 11, 12 }, graph.values(job))
  end)

  it("refuses a reload that needs what it has not noted of its messages", function()
    local JOIN = 'graph:input "a":%s("j", graph:input "b", same, { before_ms = %s, after_ms = 5 }):send_to "out"'
    local job = graph.start(JOIN:format("join", "math.huge"), { inputs = graph.TWO_INPUTS })
    job:send("a", "k", 1)

    assert.matches("cannot learn which", select(2, graph.reload(job, JOIN:format("left_join", "math.huge"))))
    assert.matches("cannot give them a bound", select(2, graph.reload(job, JOIN:format("join", 5))))
  end)

  it("gives each pair values of its own to change", function()
    local job = start("ttl_ms = 10", "function(order, item) order.total = order.total + item; return order.total end")
    job:send("b", "k", 1)
    job:send("b", "k", 2)
    job:send("a", "k", { total = 10 })

    assert.are.same({ 11, 12 }, graph.values(job))
  end)

  it("passes left before right whichever came first, and stamps the result with the later time", function()
    local job = start "ttl_ms = 1000"
    job:send("b", "k", "R", { timestamp = 500 })
    job:send("a", "k", "L", { timestamp = 400 })
    job:send("b", "k", "R2", { timestamp = 600 })

    local output = job:output "out"
    assert.are.same({ "k L R", 500, "k L R2", 600 },
      { output[1].value, output[1].timestamp, output[2].value, output[2].timestamp })
  end)

  it("matches only timestamps that differ by less than the TTL", function()
    local job = start("ttl_ms = " .. 10 * MINUTE)
    for key, delay in pairs { eleven = 11 * MINUTE, ten = 10 * MINUTE, under = 10 * MINUTE - 1 } do
      job:send("a", key, "L", { timestamp = 0 })
      job:send("b", key, "R", { timestamp = delay })
    end

    assert.are.same({ "under L R" }, graph.values(job))
  end)

  it("ignores tombstones", function()
    local job = start "ttl_ms = 1000"
    job:send("a", "k", "L")
    job:send("a", "k", nil)
    job:send("b", "k", "R")
    job:send("b", "k", nil)

    assert.are.same({ "k L R" }, graph.values(job))
  end)

  it("matches nothing to a message with no key, and says so", function()
    local job = start "ttl_ms = 1000"
    job:send("a", nil, "L")
    job:send("b", nil, "R")

    assert.are.same({}, graph.values(job))
    assert.are.equal(2, job:metric "neap_streams_keyless_messages_total")
    assert.matches("join 'j': a message with no key", table.concat(job:log(), "\n"))
  end)

  it("keeps a message for as long as the other side is behind", function()
    local job = start "ttl_ms = 10"
    job:send("a", "k", "L", { timestamp = 1 })
    job:send("a", "other", "L", { timestamp = 99999 })
    job:send("b", "k", "R", { timestamp = 5 })

    assert.are.same({ "k L R" }, graph.values(job))
  end)

  it("frees its entries once the watermark has passed the TTL and the grace", function()
    local job = start "ttl_ms = 10, grace_ms = 5"
    local function move_to(time)
      job:send("a", nil, "moves the watermark", { timestamp = time })
      job:send("b", nil, "and is not kept", { timestamp = time })
      job:advance(5000)
      return graph.count_state(job)
    end
    local empty = move_to(0)
    for i = 1, 20 do job:send("a", ("k"):rep(i * 40), "L", { timestamp = 0 }) end
    job:send("a", ("k"):rep(40), "L", { timestamp = 3 })

    assert.are.equal(empty + 2 * 21, move_to(14))
    assert.are.equal(empty + 2, move_to(15))
    assert.are.equal(empty, move_to(18))
  end)

  it("lets one side's entries expire while the other is idle", function()
    local job = start "ttl_ms = 10, idle_ms = 100"
    job:send("a", "k", "L", { timestamp = 1 })
    job:advance(100)
    job:send("a", "other", "L", { timestamp = 21 })
    job:send("b", "k", "R", { timestamp = 2 })

    assert.are.same({}, graph.values(job))
  end)

  it("joins streams of unequal partition counts through partition_by", function()
    local job = graph.start([[
      graph:input "a":partition_by("wider", by_key):join("j", graph:input "b", add, { ttl_ms = 10 }):send_to "out"
    ]], { inputs = graph.TWO_INPUTS, partitions = { a = 1, b = 3 } })
    for n = 1, 6 do
      job:send("a", "k" .. n, n)
      job:send("b", "k" .. n, 10)
    end
    job:finish()

    assert.are.same({ 11, 12, 13, 14, 15, 16 }, graph.sorted(job))
  end)
end)
