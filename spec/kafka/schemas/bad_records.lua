-- Records that their schemas cannot explain.
local registry = ...
local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local shop = require "spec.kafka.schemas.shop"

local declare, item = shop.declare, shop.item

-- Each makes a bad record of a good one, and has what its error says.
local DAMAGES = {
  { cause = "magic byte", apply = function(bytes) return "\7" .. bytes:sub(2) end },
  { cause = "schema 2000000000", apply = function(bytes) return (">xI4"):pack(2000000000) .. bytes:sub(6) end },
  { cause = "ends too soon", field = "colour", apply = function(bytes) return bytes:match "^.*yel" end },
}

local function assert_explains(damage, text)
  for _, part in ipairs { damage.cause, damage.field } do assert.matches(part, text, 1, true) end
end

for _, format in ipairs { "avro", "protobuf" } do
  describe(("%s with a wrong magic byte, an unknown id, or its end cut off"):format(format), function()
    -- Each partition has one damaged record, between two good ones. Returns the job and those records.
    local function damaged(config)
      local job = shop.job(registry.url, { partitions = #DAMAGES, config = config,
        inputs = { input = { value = declare(format) } }, outputs = { output = {}, dead = {} } })
      local good, bad = registry:encode(job, "input", item(format, 2), { n = 1, colour = "yellow" }), {}
      local file = command.write(job.folder .. "/good", good)
      for i, damage in ipairs(DAMAGES) do
        bad[i] = damage.apply(good)
        job.broker:kcat { "-P", "-t", job.topics.input, "-p", i - 1, file, command.write(job.folder .. "/bad", bad[i]),
          file }
      end
      return job, bad
    end

    it("holds its task, with the cause in the status", function()
      local job = damaged { ["task.on.error"] = "hold" }
      local process = job:watch()
      kafka.await(process, function() return process.metric "neap_held_tasks" == #DAMAGES end, "held tasks")
      for _, task in ipairs(process.report().tasks) do
        assert_explains(DAMAGES[task.partition + 1], task.error)
        assert.matches("offset 1", task.error, 1, true)
      end
      assert.are.equal(#DAMAGES, #job:await_values(process, "output", #DAMAGES))
    end)

    it("is skipped, with the cause and the field in the log, and none of its text", function()
      local job = damaged { ["task.on.error"] = "skip" }
      local process = job:watch()
      assert.are.equal(2 * #DAMAGES, #job:await_values(process, "output", 2 * #DAMAGES))
      kafka.await(process, function() return process.metric "neap_skipped_total" == #DAMAGES end, "the count of skips")
      for _, damage in ipairs(DAMAGES) do assert_explains(damage, process:stderr()) end
      assert.not_matches("yel", process:stderr(), 1, true)
    end)

    it("goes to the dead letters, with its own bytes and the cause", function()
      local job, bad = damaged { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead" }
      job:finish()
      assert.are.equal(2 * #DAMAGES, #job:values "output")
      local letters = job.broker:kcat { "-C", "-e", "-q", "-t", job.topics.dead, "-f", "<<%h>>%s<<end>>" }
      local count = 0
      for headers, value in letters:gmatch "<<(.-)>>(.-)<<end>>" do
        local i = headers:match "__neap.errors.partition=(%d+)" + 1
        assert.are.equal(bad[i], value)
        assert.matches("__neap.errors.stage=decode", headers, 1, true)
        assert_explains(DAMAGES[i], headers)
        count = count + 1
      end
      assert.are.equal(#DAMAGES, count)
    end)
  end)
end

describe("a record whose schema is of another format", function()
  it("fails the job, which names both", function()
    local job = shop.job(registry.url, { inputs = { input = { value = declare "avro" } } })
    registry:write(job, "input", { value = item("protobuf", 1) }, { { value = { n = 1 } } })
    local result = job:run()
    kafka.assert_ends(1, result, "offset 0")
    assert.matches("protobuf", result.stderr:lower(), 1, true)
    assert.matches("avro", result.stderr:lower(), 1, true)
  end)
end)
