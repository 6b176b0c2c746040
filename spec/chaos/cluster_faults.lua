-- The faults of a cluster of three brokers, and a plan of them.
--
-- Each fault is given the trial, and its own { target = , lasting = , pick = }: `lasting` and `pick` are from 0 to 1.
-- It calls `trial:announce` as it begins, and is over when it returns. If it returns a function, the cluster can serve
-- the jobs already, and the function makes it whole once they have gone on.
local command = require "spec.support.command"
local tally = require "spec.support.kafka_tally"

local cluster_faults = {}

-- Kafka's own topics have one partition each, so a coordinator serves every job.
local TARGETS = { "a leader", "the group coordinator", "the transaction coordinator" }
local RECORD_BYTES = 50 -- About what one input record adds to the output and the changelog together.

local function one_of(count, fault) return math.floor(fault.pick * count) + 1 end

local function hold(fault, from_s, to_s)
  local until_ms = command.now_ms() + (from_s + fault.lasting * (to_s - from_s)) * 1000
  command.wait_until(function() return command.now_ms() >= until_ms end)
end

local function victim(trial, fault, deed)
  local cluster = trial.cluster
  local broker
  if fault.target == 1 then
    broker = cluster:leader(trial.tally.topic, one_of(trial.tally.partitions, fault) - 1)
  else
    broker = cluster:coordinator("any", fault.target == 2 and "group" or "transaction")
  end
  trial:announce(deed:format(("%s, broker %d"):format(TARGETS[fault.target], broker.id)))
  return broker
end

local faults = {}

function faults.kill(trial, fault)
  local broker = victim(trial, fault, "kill %s")
  broker:kill()
  broker:start()
end

function faults.pause(trial, fault)
  local broker = victim(trial, fault, "freeze %s, briefly")
  broker:signal "STOP"
  hold(fault, 1, 4)
  broker:signal "CONT"
end

function faults.freeze(trial, fault)
  local broker = victim(trial, fault, "freeze %s, until it is fenced")
  broker:signal "STOP"
  broker:await_fenced()
  hold(fault, 0, 3)
  broker:signal "CONT"
end

-- A thaw would end any stall by itself, so here the jobs must find the new leaders without one.
function faults.hang(trial, fault)
  local broker = victim(trial, fault, "freeze %s, until the jobs go on without it")
  broker:signal "STOP"
  broker:await_fenced()
  return function() broker:signal "CONT" end
end

function faults.roll(trial, fault)
  trial:announce "restart each broker in turn"
  local brokers = trial.cluster.brokers
  for turn = 1, #brokers do
    if turn > 1 then trial:await_in_sync() end
    brokers[(one_of(#brokers, fault) + turn) % #brokers + 1]:restart()
  end
end

-- Every broker has a replica already, so the leader's is taken away, and then copied back as a follower's.
function faults.reassign(trial, fault)
  local admin, moves = trial.cluster.admin, {}
  local chosen = one_of(trial.tally.partitions, fault) - 1
  trial:announce(("reassign partition %d of each topic"):format(chosen))
  for _, topic in ipairs(trial:topics()) do
    local partitions = admin:partitions(topic)
    local partition = partitions[chosen] and chosen or 0
    local move = { topic = topic, partition = partition, leader = partitions[partition].leader, brokers = {} }
    for _, id in ipairs(partitions[partition].replicas) do
      if id ~= move.leader then table.insert(move.brokers, id) end
    end
    moves[#moves + 1] = move
  end
  local function move_all()
    for _, move in ipairs(moves) do admin:reassign(move.topic, move.partition, move.brokers) end
    for _, move in ipairs(moves) do admin:await_isr(move.topic, move.partition, move.brokers) end
  end
  move_all()
  for _, move in ipairs(moves) do table.insert(move.brokers, move.leader) end
  move_all()
end

-- A third of what each container writes to each broker. A broker goes on throttling until the excess is paid for,
-- even when the quota is gone, so a much lower one would be a longer fault than it seems.
function faults.quota(trial, fault)
  local admin, writers = trial.cluster.admin, trial.options.containers * #trial.cluster.brokers
  local bytes_per_s = trial:records_per_s() * RECORD_BYTES // (3 * writers)
  trial:announce(("limit each producer to %d bytes a second"):format(bytes_per_s))
  admin:set_quotas({ producer_byte_rate = 1 << 30 }, { client_id = tally.WRITER })
  admin:set_quotas { producer_byte_rate = bytes_per_s }
  hold(fault, 5, 8)
  admin:set_quotas {}
end

function faults.replicas(trial, fault)
  local brokers = trial.cluster.brokers
  local survivor = one_of(#brokers, fault)
  trial:announce(("leave too few replicas: stop all but broker %d"):format(survivor))
  for id, broker in ipairs(brokers) do
    if id ~= survivor then broker:stop() end
  end
  hold(fault, 0, 4)
  trial.cluster:heal()
end

function faults.container(trial, fault)
  local slot = one_of(trial.options.containers, fault)
  trial:announce(("kill container %d of each job"):format(slot))
  trial:each_run(function(run) run:kill(slot) end)
end

-- A plan takes its kinds from here in turn. Each comes early, and those that take long come seldom.
local MIX = "kill,reassign,freeze,quota,replicas,roll,hang,pause,kill,freeze,pause,reassign,pause,kill,reassign,pause,"
  .. "quota,freeze,pause,reassign"

-- A list of `count` faults and `kills` kills of containers, in a random order. `kinds` has names, with commas.
function cluster_faults.plan(count, kills, kinds)
  local mix, plan, used = {}, {}, {}
  for kind in (kinds or MIX):gmatch "[^,]+" do mix[#mix + 1] = kind end
  for i = 1, count + kills do
    local kind = i > count and "container" or mix[(i - 1) % #mix + 1]
    used[kind] = (used[kind] or 0) + 1
    table.insert(plan, math.random(i), { kind = kind, inflict = faults[kind], target = (used[kind] - 1) % #TARGETS + 1,
      lasting = math.random(), pick = math.random() })
  end
  return plan
end

return cluster_faults
