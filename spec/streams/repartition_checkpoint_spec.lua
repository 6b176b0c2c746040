local graph = require "spec.support.graph"

local ONCE = ':partition_by("p", by_key)'
local TWICE = ':partition_by("p", function(_, key) return key .. "!" end)'
  .. ':partition_by("q", function(_, key) return key:sub(1, -2) end)'

local function counting(route)
  return ('graph:input "a"%s:window("w", neap.tumbling(1000)):aggregate(zero, count):map(brief):send_to "out"')
    :format(route)
end

local function send_fifty(job, from_ms)
  for i = 1, 50 do job:send("a", "k", 1, { timestamp = from_ms + i, partition = i % 2 }) end
end

local CONFIGS = {
  ["default settings"] = {},
  ["task.commit.ms=-1"] = { ["task.commit.ms"] = -1 },
  ["task.flush.on.idle=false"] = { ["task.flush.on.idle"] = false },
  ["neither an interval nor idle flushes"] = { ["task.commit.ms"] = -1, ["task.flush.on.idle"] = false },
}

for name, config in pairs(CONFIGS) do
  describe("partition_by under at_least_once, with " .. name, function()
    after_each(graph.clean_up)

    for count, route in ipairs { ONCE, TWICE } do
      it(("counts each message once through a crash, across %d"):format(count), function()
        local job = graph.start(counting(route), { partitions = 2, config = config })
        send_fifty(job, 0)
        job:crash()
        job:restart()
        send_fifty(job, 50)
        job:finish()

        assert.is_false(job:is_running())
        assert.are.same({ "k 0-1000 100" }, graph.values(job))
      end)
    end

    it("counts each message once through a reload, a handover and a stop", function()
      local job = graph.start(counting(TWICE), { partitions = 2, config = config })
      send_fifty(job, 0)
      assert(graph.reload(job, counting(TWICE) .. " "))
      send_fifty(job, 50)
      job:assign { 1 }
      send_fifty(job, 100)
      job:assign { 0, 1 }
      job:restart()
      job:finish()

      assert.are.same({ "k 0-1000 150" }, graph.values(job))
    end)

    it("passes a message on with no time passing", function()
      local job = graph.start('graph:input "a"' .. TWICE
        .. ':sink(function(value) neap.log.info("arrived: " .. value) end)', { partitions = 2, config = config })
      job:send("a", "k", 7)

      assert.matches("arrived: 7", require("neap").json.encode(job:log()))
    end)
  end)
end
