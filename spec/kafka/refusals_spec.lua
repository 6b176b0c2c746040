-- What a broker would refuse about one record must be found before it is sent.
local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local neap = require "neap"

local HOUR_MS = 3600000
local COMPACTED = { ["cleanup.policy"] = "compact" }
local ANY_TIME = { ["message.timestamp.after.max.ms"] = tostring(math.maxinteger), ["retention.ms"] = "-1" }
local LETTERS = { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead" }

local function header(headers, name)
  return headers:match(name:gsub("%p", "%%%0") .. "=(.-),__neap") or headers:match(name:gsub("%p", "%%%0") .. "=(.*)")
end

local function is_now(text)
  return math.abs(tonumber(text) - os.time() * 1000) < HOUR_MS / 4
end

-- A new topic with one record for each of these times, and the time as its value. kcat cannot set timestamps.
local function dated_topic(times)
  local writer = kafka.job { outputs = { output = { topic_config = ANY_TIME } }, task = [[
    return { process = function(_, envelope, collector)
      collector:send("output", nil, envelope.value, { timestamp = envelope.value })
    end }]] }
  writer:produce("input", times)
  writer:finish()
  return writer.topics.output
end

describe("a send that a broker would refuse", function()
  after_each(command.clean_up)

  local function picky(config)
    return kafka.job {
      config = config,
      outputs = {
        output = {}, dead = {}, compacted = { topic_config = COMPACTED },
        recent = { topic_config = { ["message.timestamp.before.max.ms"] = tostring(HOUR_MS) } },
      },
      task = [[
        return { process = function(_, envelope, collector)
          local order, now_ms = envelope.value, require("neap").now_ms()
          collector:send("output", nil, envelope.offset)
          collector:send(order.to, order.key, "x", { timestamp = now_ms + (order.minutes or 0) * 60000 })
        end }]],
    }
  end

  it("raises, and meets the error policy with its input's offset", function()
    local job = picky(LETTERS)
    job:produce("input", {
      '{"to":"output","minutes":120}', '{"to":"compacted"}', '{"to":"recent","minutes":-120}',
      '{"to":"output","minutes":55}', '{"to":"compacted","key":""}', '{"to":"recent","minutes":-50}',
      '{"to":"output","minutes":-100000000}',
    })
    job:finish()
    assert.are.same({ "3", '"x"', "4", "5" }, job:values "output")
    assert.are.same({ '"x"' }, job:values "compacted")
    assert.are.same({ '"x"' }, job:values "recent")
    local letters = job:values("dead", "%h")
    assert.are.equal(4, #letters)
    assert.matches("before 1970", header(letters[4], "__neap.errors.message"))
    for i, cause in ipairs { "message.timestamp.after.max.ms", "needs a key", "message.timestamp.before.max.ms" } do
      assert.are.equal(tostring(i - 1), header(letters[i], "__neap.errors.offset"))
      assert.matches("task.lua:4: .*" .. cause, header(letters[i], "__neap.errors.message"))
    end
  end)

  it("fails the job at that message under the default policy", function()
    local job = picky()
    job:produce("input", { '{"to":"output"}', '{"to":"compacted"}' })
    local result = job:run()
    assert.are.equal(1, result.status)
    assert.matches("offset 1: .*" .. job.topics.compacted:gsub("%p", "%%%0") .. "' is compacted", result.stderr)
    assert.are.equal(1, job:committed "input"[0])
  end)

  it("is told by its size with all its headers", function()
    local job = kafka.job { config = { ["task.on.error"] = "skip" },
      outputs = { output = { topic_config = { ["max.message.bytes"] = 30000 } } }, task = [[
        return { process = function(_, envelope, collector)
          local headers = {}
          for i = 1, envelope.value do headers[i] = { name = ("n"):rep(64), value = ("v"):rep(64) } end
          collector:send("output", nil, envelope.value, { headers = headers })
        end }]] }
    local counts = {}
    for count = 210, 240 do counts[#counts + 1] = tostring(count) end
    job:produce("input", counts)
    job:finish()
    local sent = job:values "output"
    assert.is_true(#sent > 0 and #sent < #counts)
    assert.are.same(table.move(counts, 1, #sent, 1, {}), sent)
  end)
end)

describe("a time that the script did not choose", function()
  after_each(command.clean_up)

  local now_ms = os.time() * 1000
  local TIMES = { tostring(now_ms - 30 * 24 * HOUR_MS), tostring(now_ms + 2 * HOUR_MS), tostring(now_ms - HOUR_MS) }
  local READER = [[
    return { process = function(_, envelope, collector)
      collector:send("output", nil, ("%d %d"):format(envelope.timestamp, #envelope.headers))
    end }]]

  it("becomes the present if it is too old or too far ahead, and the next job still sees it", function()
    local job = kafka.job { inputs = { input = { topic = dated_topic(TIMES) } },
      outputs = { sent = {}, forwarded = {} }, task = [[
        return { process = function(_, envelope, collector)
          collector:send("sent", nil, envelope.value, { headers = { { name = "trace", value = "1" } } })
          collector:forward("forwarded", envelope)
        end }]] }
    job:finish()
    for _, id in ipairs { "sent", "forwarded" } do
      local stamps = job:values(id, "%T")
      assert.is_true(is_now(stamps[1]) and is_now(stamps[2]))
      assert.are.equal(TIMES[3], stamps[3])
    end
    assert.are.same({ "trace=1,__neap.timestamp=" .. TIMES[1], "trace=1,__neap.timestamp=" .. TIMES[2], "trace=1" },
      job:values("sent", "%h"))

    local expected = { TIMES[1] .. " 1", TIMES[2] .. " 1", TIMES[3] .. " 1" }
    local reader = kafka.job { task = READER, inputs = { input = { topic = job.topics.sent } },
      outputs = { output = { value = "string" } } }
    reader:finish()
    assert.are.same(expected, reader:values "output")

    local dump = command.write(reader.folder .. "/dump",
      job.broker:kcat { "-C", "-e", "-q", "-J", "-t", job.topics.sent })
    local result = command.run { "run", reader.folder, "--input", "input=" .. dump, "--input-format", "kcat",
      "--output-format", "values" }
    assert.are.same(expected, command.lines(result.stdout))
  end)

  it("does not stop a dead letter, nor does a missing key", function()
    local job = kafka.job { inputs = { input = { topic = dated_topic(TIMES) } }, config = LETTERS,
      outputs = { dead = { topic_config = { ["cleanup.policy"] = "compact,delete" } } },
      task = 'return { process = function() error "no" end }' }
    job:finish()
    assert.are.same(TIMES, job:values "dead")
    local at = job.topics.input .. "-0@"
    assert.are.same({ at .. 0, at .. 1, at .. 2 }, job:values("dead", "%k"))
    assert.are.equal(TIMES[2], header(job:values("dead", "%h")[2], "__neap.timestamp"))
  end)

  it("crosses a partition_by as it is", function()
    local job = kafka.job { streams = [[
      return function(graph)
        graph:input("input", { timestamp = function(time) return time end })
          :partition_by("again", function() return "k" end)
          :map(function(_, _, meta) return meta.timestamp + #meta.headers end)
          :send_to "output"
      end]] }
    job:produce("input", TIMES)
    job:finish()
    assert.are.same(TIMES, job:values "output")
  end)

  it("is kept where the script names it and the broker takes it", function()
    local job = kafka.job { inputs = { input = { topic = dated_topic(TIMES) } }, task = [[
      return { process = function(_, envelope, collector)
        collector:forward("output", envelope, { timestamp = envelope.timestamp })
      end }]] }
    assert.matches("the broker may delete them", job:finish().stderr)
    local stamps = job:values("output", "%T")
    assert.are.equal(TIMES[1], stamps[1])
    assert.is_true(is_now(stamps[2]))
  end)
end)

describe("the log of a job on Kafka", function()
  after_each(command.clean_up)

  it("names a held message, and shows neither its key nor its value", function()
    local job = kafka.job { config = { ["task.on.error"] = "hold" }, streams = [[
      return function(graph)
        graph:input("input", { timestamp = function(order) return order.card end }):send_to "output"
      end]] }
    job:produce("input", { 'ann@example.test\t{"card":"4111-1111"}' })
    local process = job:spawn()
    process:wait_for_log "is held here"
    local log = process:stop().stderr
    assert.matches("partition 0, offset 0: .*the timestamp, %[private%], is not RFC 3339", log)
    assert.not_matches("ann@", log)
    assert.not_matches("4111%-", log)
  end)
end)

describe("a dead letter", function()
  after_each(command.clean_up)

  it("leaves out a value that gives its headers no room, and says so", function()
    local job = kafka.job { config = LETTERS, outputs = { output = {}, dead = {} },
      task = "return { process = function(_, envelope, collector) collector:send('output', nil, envelope.value) end }" }
    job:produce("input", { "1", "big\t" .. ("x"):rep(1048400), "3" }, { "-X", "message.max.bytes=2000000" })
    job:finish()
    assert.are.same({ "1", "3" }, job:values "output")
    assert.are.same({ "big -1" }, job:values("dead", "%k %S"))
    local headers = job:values("dead", "%h")[1]
    assert.are.equal("value", header(headers, "__neap.errors.omitted"))
    assert.are.equal("1", header(headers, "__neap.errors.offset"))
  end)

  it("for a pane reaches a compacted topic", function()
    local job = kafka.job { config = LETTERS, outputs = { output = {}, dead = { topic_config = COMPACTED } },
      streams = [[
      return function(graph)
        graph:input("input"):window("w", require("neap").tumbling(1000))
          :aggregate(function() return 0 end, function(n) return n + 1 end)
          :map(function(pane, key) return assert(key ~= "ann@example.test", "no") and pane.value end)
          :send_to "output"
      end]] }
    job:produce("input", { "ann@example.test\t1", "bob\t1" })
    local log = job:finish().stderr
    assert.are.same({ "bob" }, job:values("output", "%k"))
    assert.matches("of key ann@example.test", job:values("dead", "%h")[1])
    assert.matches("of key [private]", log, 1, true)
  end)

  for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
    it("is sent once for each table record that has no key, under " .. guarantee, function()
      local job = kafka.job { config = LETTERS, partitions = 2, outputs = { output = {}, dead = {} },
        tables = { own = {}, shared = { global = true } }, task = [[
          return {
            init = function(self, context) self.task = context.task end,
            process = function(self, _, collector)
              collector:send("output", nil, { self.task:table("own"):get "k", self.task:table("shared"):get "k" })
            end,
          }]] }
      job:produce("own", { "1", "k\t2" }, { "-p", 1 })
      job:produce("shared", { "k\t0", "3", "k\t4" }, { "-p", 1 })
      job:produce("input", { "0" }, { "-p", 1 })
      job:finish { ["job.guarantee"] = guarantee }
      assert.are.same({ { 2, 4 } }, { neap.json.decode(job:values "output"[1]) })
      local letters = {}
      for i, line in ipairs(job:values("dead", "%s %h")) do
        letters[i] = ("%s %s %s %s"):format(line:match "%S+", header(line, "__neap.errors.topic"),
          header(line, "__neap.errors.partition"), header(line, "__neap.errors.offset"))
      end
      table.sort(letters)
      assert.are.same({ ("1 %s 1 0"):format(job.topics.own), ("3 %s 1 1"):format(job.topics.shared) }, letters)
    end)
  end
end)
