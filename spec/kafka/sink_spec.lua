local command = require "spec.support.command"
local driver = require "luasql.sqlite3"
local kafka = require "spec.support.kafka"

describe("a batch task on Kafka", function()
  after_each(command.clean_up)

  it("holds each record once in SQLite, through kill -9 after kill -9", function()
    local job = kafka.job {
      task = command.read "scripts/sqlite-sink/sink.lua",
      files = { ["database.lua"] = command.read "scripts/sqlite-sink/database.lua" },
      container_context = "database",
      partitions = 3,
      outputs = {},
    }
    local path, environment = job.folder .. "/sink.db", driver.sqlite3()
    local connection = assert(environment:connect(path, 10000))
    finally(function()
      connection:close()
      environment:close()
    end)
    local function first_row(sql)
      local cursor = connection:execute(sql)
      if not cursor then return {} end -- The job has not made its tables yet.
      local row = cursor:fetch {}
      cursor:close()
      return row
    end
    local function stored() return first_row("SELECT count(*) FROM records")[1] or 0 end
    -- In this mode, looking does not wait for the job's transactions.
    assert.are.equal("wal", first_row("PRAGMA journal_mode = WAL")[1])

    local KILLS, ROUND = 6, 8000
    local settings = { ["app.database"] = path, ["processor.id"] = "only", ["task.commit.ms"] = 30 }
    local interrupted = 0
    for round = 1, KILLS do
      job:produce("input", kafka.keyed_lines(ROUND, 100))
      local before, process = stored(), job:spawn(settings)
      process:wait_until(function() return stored() >= before + round * 400 end, "more rows")
      process:kill()
      if stored() < round * ROUND then interrupted = interrupted + 1 end
    end
    job:finish(settings)

    assert.is_true(interrupted > 0)
    assert.are.same({ KILLS * ROUND, KILLS * ROUND, KILLS * ROUND * (ROUND + 1) // 2 },
      first_row "SELECT count(*), count(DISTINCT part || ':' || position), sum(CAST(value AS INTEGER)) FROM records")
    assert.are.equal(0, job:lag())
  end)

  it("may retry for longer than max.poll.interval.ms, with no rebalance, while other tasks go on", function()
    local job = kafka.job {
      partitions = 2,
      task = [[
        local neap = require "neap"
        local Task = {}
        function Task:init(context) self.gate = context.job.config:get "app.gate"; print "task started" end
        function Task:put(records, collector)
          local open <close> = io.open(self.gate)
          if records[1].partition == 0 and not open then error(neap.retry(3500, "the sink is down")) end
          for _, record in ipairs(records) do collector:forward("output", record) end
        end
        return Task]],
    }
    local process = job:spawn { ["app.gate"] = job.folder .. "/up", ["kafka.consumer.max.poll.interval.ms"] = 3000 }
    job:produce("input", { "1" }, { "-p", 0 })
    process:wait_for_log "the sink is down"
    local generation = job.broker:generation(job.group)
    job:produce("input", { "2" }, { "-p", 1 })
    assert.are.same({ "2" }, job:await_values(process, "output", 1))

    command.write(job.folder .. "/up", "")
    job:await_values(process, "output", 2)
    assert.are.equal(generation, job.broker:generation(job.group))
    assert.are.equal(2, process:count_log "task started")
    assert.are.equal(0, process:stop().status)
    assert.are.equal(0, job:lag())
  end)

  it("reads a bootstrap input's backlog, and then a higher priority's, before the rest", function()
    local job = kafka.job {
      inputs = { low = {}, high = { priority = 1 }, seed = { bootstrap = true, priority = -1 } },
      task = [[
        return { put = function(self, records, collector)
          for _, record in ipairs(records) do
            if record.stream ~= self.last then collector:send("output", nil, record.stream) end
            self.last = record.stream
          end
        end }]],
      outputs = { output = { value = "string" } },
    }
    for _, id in ipairs { "low", "high", "seed" } do job:produce(id, kafka.keyed_lines(30000, 10)) end
    job:finish { ["kafka.consumer.max.partition.fetch.bytes"] = 20000 }

    assert.are.same({ "seed", "high", "low" }, job:values "output")
  end)
end)
