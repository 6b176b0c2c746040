local command = require "spec.support.command"
local kafka = require "spec.support.kafka"

local COUNT = [[
  return function(graph)
    graph:input "input"
      :window("counts", require("neap").tumbling(10000))
      :aggregate(function() return 0 end, function(count) return count + 1 end)
      :map(function(pane) return pane.value end)
      :send_to "output"
  end]]

local function event(key, second)
  return ('%s\t{"at":%d}'):format(key, 1700000000000 + second * 1000)
end

local function counting(partitions)
  return kafka.job { streams = COUNT, partitions = partitions, inputs = { input = { time = "at" } } }
end

describe("late messages on Kafka", function()
  after_each(command.clean_up)

  local function run_with_one(settings)
    local job = counting(2)
    job:produce("input", { event("k", 1), event("k", 250), event("k", 2) })
    return job, job:finish(settings)
  end

  it("are kept in a topic that Neap creates, and a bounded run names it", function()
    local job, result = run_with_one { ["topic.cleanup.policy"] = "compact", ["topic.segment.ms"] = 600000 }
    local topic = job.group .. "-__late"
    kafka.assert_ends(0, result, ("1 late message went to the topic '%s'"):format(topic))
    assert.are.same({ event("k", 2) }, job.broker:consume(topic, "%k\t%s"))
    local config = job.admin:config(topic)
    assert.are.same({ "delete", "-1", "600000" },
      { config["cleanup.policy"], config["retention.ms"], config["segment.ms"] })
  end)

  it("go to the topic that streams.__late.topic names, for as long as topic.retention.ms says", function()
    local topic = kafka.unique "late"
    local job = run_with_one { ["streams.__late.topic"] = topic, ["topic.retention.ms"] = 86400000 }
    assert.are.same({ event("k", 2) }, job.broker:consume(topic, "%k\t%s"))
    assert.are.equal("86400000", job.admin:config(topic)["retention.ms"])
  end)

  it("are as few in kcat's dump of four partitions as in the topic: none of 400", function()
    local job = counting(4)
    for partition = 0, 3 do
      local events = {}
      for second = 0, 99 do events[#events + 1] = event("k" .. partition, second) end
      job:produce("input", events, { "-p", partition })
    end
    local dump = job.broker:kcat { "-C", "-J", "-e", "-q", "-t", job.topics.input }
    local result = command.run({ "run", job.folder, "--input", "input=-", "--input-format", "kcat",
      "--output-format", "values" }, { stdin = dump })
    assert.are.same({ status = 0, stdout = ("10\n"):rep(40), stderr = "" }, result)
  end)
end)
