local graph = require "spec.support.graph"

local COUNT = 'graph:input "a":window("w", neap.tumbling(10000)):aggregate(zero, count):map(brief):send_to "out"'

describe("event time in a spec", function()
  after_each(graph.clean_up)

  it("job:watermark gives a task's, or the lowest, and nil before there is one", function()
    local job = graph.start(COUNT, { partitions = 2 })
    assert.is_nil(job:watermark())
    graph.send_at(job, "k", { 25000 }, 1)
    assert.are.same({ [2] = 25000 }, { job:watermark(0), job:watermark(1), job:watermark() })
    graph.send_at(job, "k", { 7000 }, 0)
    assert.are.same({ 7000, 25000, 7000 }, { job:watermark(0), job:watermark(1), job:watermark() })

    assert.error_matches(function() job:watermark(2) end, "the partition")
    job:assign { 1 }
    assert.error_matches(function() job:watermark(0) end, "no task for partition 0")
  end)

  it('job:output "__late" gives the late messages, also after a reload', function()
    local job = graph.start(COUNT)
    graph.send_at(job, "k", { 1000, 25000, 2000 })
    assert(graph.reload(job, COUNT .. " "))
    graph.send_at(job, "j", { 3000 })
    assert.are.same({
      { key = "k", value = 1, partition = 0, timestamp = 2000, headers = {} },
      { key = "j", value = 1, partition = 0, timestamp = 3000, headers = {} },
    }, job:output "__late")
  end)

  it("a send that names no timestamp has the clock's, which does not move a real watermark", function()
    local job = graph.start(COUNT .. '; graph:input "a":send_to "other"', { now_ms = 900000 })
    graph.send_at(job, "k", { 1000 })
    job:send("a", "k", 1)
    assert.are.equal(900000, job:output("other")[2].timestamp)
    assert.are.equal(1000, job:watermark())
  end)
end)
