local graph = require "spec.support.graph"

local MINUTE = 60 * 1000

describe("a stream-stream join", function()
  after_each(graph.clean_up)

  local function start(options, fn)
    return graph.start(('graph:input "a":join("j", graph:input "b", %s, { %s }):send_to "out"')
      :format(fn or 'function(left, right, key) return ("%s %s %s"):format(key, left, right) end', options),
      { inputs = graph.TWO_INPUTS })
  end

  it("uses the other side's latest value", function()
    local job = start("ttl_ms = 1000", "add")
    for n = 1, 10 do job:send("a", tostring(n), n) end
    for n = 1, 10 do job:send("a", tostring(n), 2 * n) end
    for n = 1, 10 do job:send("b", tostring(n), n) end

    local total = 0
    for _, sum in ipairs(graph.values(job)) do total = total + sum end
    assert.are.equal(165, total)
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

  it("forgets a side's value at a tombstone", function()
    local job = start "ttl_ms = 1000"
    job:send("a", "k", "L")
    job:send("a", "k", nil)
    job:send("b", "k", "R")

    assert.are.same({}, graph.values(job))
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

    assert.are.equal(empty + 2 * 20, move_to(14))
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
