local command = require "spec.support.command"
local handover = require "spec.upgrade.handover"
local kafka = require "spec.support.kafka"
local stored_join = require "spec.upgrade.stored_join"

local function on_kafka(description)
  local job = kafka.job { task = description.task, streams = description.streams, outputs = description.outputs,
    stores = description.stores, partitions = 2 }
  local site = { job = job, folder = job.folder, state = job.state, arguments = { "--brokers", job.address,
    "--set", "kafka.consumer.session.timeout.ms=3000", "--set", "kafka.consumer.heartbeat.interval.ms=100" } }
  function site.feed(partition, lines) job:produce("input", lines, { "-p", partition }) end
  function site.checkpoint() return kafka.sum(job:committed "input") end
  function site.output() return job:values "output" end
  function site.has_unread(id)
    local topic = job.group .. "-" .. id
    local committed = job.admin:committed(job.group, topic, 2)
    for _, line in ipairs(job.broker:consume(topic, "%p %o %S")) do
      local partition, offset, size = line:match "(%d+) (%d+) (%S+)"
      if tonumber(size) > 0 and tonumber(offset) >= (committed[tonumber(partition)] or 0) then return true end
    end
    return false
  end
  return site
end

local function delete_state_folders(runs)
  for _, site in pairs(runs.sites) do command.remove(site.state) end
end

-- How many of the values that a job's operators would restore hold this text.
local function count_stored(job, text)
  local log = job.broker:kcat { "-C", "-e", "-q", "-t", job:changelog "__operators", "-f", "%p %K %S %k%s" }
  local latest, count, position = {}, 0, 1
  while position <= #log do
    local partition, key_size, size, key_at = log:match("^(%d+) (%d+) (%S+) ()", position)
    position = key_at + key_size + math.max(tonumber(size), 0)
    latest[partition .. " " .. log:sub(key_at, key_at + key_size - 1)] = log:sub(key_at + key_size, position - 1)
  end
  for _, value in pairs(latest) do count = count + (value:find(text, 1, true) and 1 or 0) end
  return count
end

-- After a kill, only exactly_once promises that no output is repeated.
local GUARANTEES = { TERM = "at_least_once", KILL = "exactly_once" }

describe("a job on Kafka", function()
  local builds

  lazy_setup(function() builds = handover.builds() end)
  after_each(command.clean_up)

  for _, signal in ipairs { "TERM", "KILL" } do
    for _, folder in ipairs { "kept", "deleted" } do
      it(("that the release left at SIG%s ends exactly, with its state folder %s"):format(signal, folder), function()
        local runs = handover.prepare(on_kafka, GUARANTEES[signal])
        runs:save_descriptors(builds.release)
        runs:begin(builds.release, signal)
        if folder == "deleted" then delete_state_folders(runs) end
        runs:finish(builds.current)
        assert.are.same({}, runs:faults())
      end)
    end
  end

  for _, case in ipairs { { "TERM", "kept" }, { "KILL", "deleted" } } do
    local signal, folder = table.unpack(case)
    it(("that this build left at SIG%s is finished exactly by the release or refused, with its state folder %s")
      :format(signal, folder), function()
      local runs = handover.prepare(on_kafka, GUARANTEES[signal])
      runs:begin(builds.current, signal)
      if folder == "deleted" then delete_state_folders(runs) end
      runs:finish_or_refuse(builds.release, builds.current)
      assert.are.same({}, runs:faults())
    end)
  end

  it("joins with the entries that the release stored in its changelog, and then deletes them there", function()
    local site = on_kafka(stored_join.descriptor)
    stored_join.check(site, builds, function()
      assert.are.equal(stored_join.KEYS, count_stored(site.job, "stored-"))
      command.remove(site.state)
    end)
    assert.are.equal(0, count_stored(site.job, "stored-"))
  end)

  it("is exact through a rolling restart, in which a task also moves back to the release", function()
    local runs = handover.prepare(on_kafka, "exactly_once")
    local function feed_and_await(last, processes)
      runs:feed(last)
      for name, process in pairs(processes) do
        local job = runs.sites[name].job
        kafka.await(process, function()
          return job:lag() == 0 or handover.has_refused(process)
        end, "a checkpoint, or a refusal")
      end
    end

    local old = runs:spawn(builds.release, "never")
    feed_and_await(150, old)
    local new = runs:spawn(builds.current, "never")
    for name, process in pairs(new) do runs.sites[name].job:await_members(process, 2) end
    feed_and_await(300, new)
    for _, process in pairs(new) do process:signal "TERM" end
    handover.expect_status(new, 0)
    feed_and_await(450, old)
    for _, process in pairs(old) do process:stop() end
    runs:finish(builds.current)
    assert.are.same({}, runs:faults())
  end)
end)
