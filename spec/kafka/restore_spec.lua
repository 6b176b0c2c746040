local command = require "spec.support.command"
local kafka = require "spec.support.kafka"

local function counter(partitions, config)
  return kafka.job { task = kafka.COUNT, partitions = partitions, stores = { totals = {} }, config = config }
end

-- Counts more records, and expects exact totals at the end of the run.
local function count_more(job, expected, settings)
  job:produce("input", kafka.keyed_lines(100, 7, expected))
  local log = job:finish(settings).stderr
  assert.are.same(expected, kafka.totals(log))
  return log
end

local function assert_fails(job, text)
  local result = job:run()
  assert.are.equal(1, result.status, result.stderr)
  assert.matches(text, result.stderr, 1, true)
end

describe("a restore", function()
  after_each(command.clean_up)

  it("ends on a changelog that is empty, ends in a commit marker, or ends in an aborted transaction", function()
    local job, expected = counter(1), {}
    count_more(job, expected)
    command.remove(job.state)
    count_more(job, expected)
    job.broker:open_transaction(job:changelog "totals", 0).abort()
    count_more(job, expected)
    job.broker:open_transaction(job:changelog "totals", 0).abort()
    command.remove(job.state)
    count_more(job, expected)
  end)

  it("reads only the tail that its local copy lacks", function()
    local job, expected = counter(1), {}
    job:produce("input", kafka.keyed_lines(5000, 5000, expected))
    job:finish()
    count_more(job, expected, { "--state-dir", job.folder .. "/elsewhere" })
    local restored = count_more(job, expected):match "restored (%d+) changelog records in %d+ ms, onto its local copy"
    assert.is_true(tonumber(restored) < 20)
  end)

  it("waits behind an open transaction for longer than max.poll.interval.ms, while a container joins", function()
    local job, expected = counter(2, { ["task.commit.ms"] = 50, ["kafka.consumer.max.poll.interval.ms"] = 3000 }), {}
    count_more(job, expected)
    -- What is committed from here on lies past the point at which a read_committed reader stops.
    local process = job:spawn()
    process:wait_for_log("started", 2)
    local open = {}
    for partition = 0, 1 do open[partition] = job.broker:open_transaction(job:changelog "totals", partition) end
    job:produce("input", kafka.keyed_lines(100, 7, expected))
    job:await_checkpoint(process)
    process:stop()
    command.remove(job.state)

    local first = job:spawn()
    first:wait_for_log "assigned"
    local generation = job.broker:generation(job.group)
    command.sleep(4000)
    assert.are.equal(generation, job.broker:generation(job.group))
    local second = job:spawn()
    second:wait_for_log "assigned"
    assert.are.equal(0, first:count_log "started" + second:count_log "started")

    job:produce("input", kafka.keyed_lines(100, 7, expected))
    for partition = 0, 1 do open[partition].abort() end
    job:await_checkpoint(first)
    first:signal "TERM"
    assert.are.same(expected, kafka.totals(second:stop().stderr .. first:wait().stderr))
  end)

  it("shows its progress on a terminal", function()
    local job = counter(1)
    count_more(job, {})
    -- The restore cannot end until this transaction does.
    local process = job:spawn()
    process:wait_for_log "started"
    local open = job.broker:open_transaction(job:changelog "totals", 0)
    job:produce("input", { "a\t1" })
    job:await_values(process, "output", 101)
    process:stop()

    local line = ("'%s' run . --brokers %s --until end"):format(command.neap, job.address)
    local terminal = command.spawn({ "--quiet", "--return", "--command", line, "/dev/null" },
      { program = "script", cwd = job.folder, env = { TERM = "xterm" }, stdin = true })
    terminal:wait_until(function()
      return terminal:stdout():find "\r\27%[KRestoring 1 of 1 tasks: %d+ of [%d,]+ records"
    end, "the progress line")
    open.abort()
    assert.matches("Done after", terminal:wait().stdout, 1, true)
  end)

  it("gives the same state after compaction, and distrusts a copy whose tombstones have expired", function()
    local job, expected = counter(1, { ["task.commit.ms"] = 20 }), {}
    job:produce("input", { "doomed\t1" })
    job:finish()
    local changelog = job:changelog "totals"
    job.admin:configure(changelog, { ["segment.ms"] = 50, ["delete.retention.ms"] = 50,
      ["min.cleanable.dirty.ratio"] = "0.0" })

    local elsewhere = job:spawn { "--state-dir", job.folder .. "/elsewhere" }
    job:produce("input", { "doomed\t" }, { "-Z" })
    kafka.await(elsewhere, function()
      job:produce("input", kafka.keyed_lines(10, 3, expected))
      job:await_checkpoint(elsewhere)
      return not table.concat(job.broker:consume(changelog, "%k")):find "doomed"
    end, "the cleaner to drop the tombstone")
    assert.are.same(expected, kafka.totals(elsewhere:stop().stderr))

    assert.matches("deletes that it missed may have left the changelog", count_more(job, expected), 1, true)
    command.remove(job.state)
    count_more(job, expected)
  end)

  it("fails when the checkpoint names a changelog that was deleted", function()
    local job = counter(1)
    count_more(job, {})
    job.admin:delete_topic(job:changelog "totals")
    assert_fails(job, "the changelog '" .. job:changelog "totals" .. "' is gone")
    command.remove(job.state)
    assert_fails(job, "the changelog '" .. job:changelog "totals" .. "' is gone")
  end)

  it("drops a local copy from before the job was reset", function()
    local job, expected = counter(1), {}
    job:produce("input", { "old\t1" })
    job:finish()
    job.admin:delete_topic(job:changelog "totals")
    job.admin:delete_group(job.group)
    job.admin:delete_records(job.topics.input, 0, 1)
    count_more(job, expected, { "--state-dir", job.folder .. "/elsewhere" })
    assert.matches("its local state is rebuilt", count_more(job, expected), 1, true)
  end)
end)

describe("the offsets of a job with state", function()
  after_each(command.clean_up)

  it("come from the changelog when the group's have expired", function()
    local job, expected = counter(2), {}
    count_more(job, expected)
    job.admin:delete_group(job.group)
    count_more(job, expected)
  end)

  it("can be moved with Kafka's tools, which keeps the state and warns", function()
    local job = counter(1)
    job:produce("input", { "a\t1", "a\t2" })
    job:finish()
    job.admin:commit(job.group, job.topics.input, 0, 1)
    local log = job:finish().stderr
    assert.are.same({ a = 3 }, kafka.totals(log))
    assert.matches("was moved from 2 to 1", log, 1, true)
  end)
end)

describe("an input that grows under a job with state", function()
  after_each(command.clean_up)

  it("stops it, and keeps it from starting again under the same job.id", function()
    local job = counter(1, { ["kafka.topic.metadata.refresh.interval.ms"] = 200 })
    count_more(job, {})
    local process = job:spawn()
    process:wait_for_log "started"
    job.admin:grow_topic(job.topics.input, 2)
    local result = process:wait()
    assert.are.equal(1, result.status)
    assert.matches("partition count of input 'input' changed from 1 to 2", result.stderr, 1, true)
    assert.are.equal(0, process:count_log "started Partition 1")

    assert_fails(job, "new job.id")
    job:finish { ["job.id"] = 2 }
  end)

  it("stops it even when another input is wider", function()
    local job = kafka.job { task = kafka.COUNT, stores = { totals = {} },
      inputs = { input = { partitions = 1 }, wide = { partitions = 3 } } }
    count_more(job, {})
    job.admin:grow_topic(job.topics.input, 2)
    assert_fails(job, "partition count of input 'input' changed from 1 to 2")
  end)
end)
