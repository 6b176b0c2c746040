-- Three real brokers and a controller, for specs. A cluster does all that a broker of kafka.lua does, and its topics
-- have three replicas unless `create_topic` is told otherwise. Whoever starts one must `destroy` it.
--
--   local cluster = kafka_cluster.start "min.insync.replicas=2"
--   local job = kafka.job { broker = cluster, task = kafka.FORWARD }
--   cluster:leader(job.topics.input, 0):signal "STOP"
--   cluster.brokers[2]:kill()
--   cluster:heal()
local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local uv = require "luv"

local kafka_cluster = {}

local BROKERS = 3
local TIMEOUT_MS = 600000

local function spawn(folder, arguments, properties)
  return command.spawn(arguments, { program = "scripts/dev/kafka",
    env = { NEAP_KAFKA_DIR = folder, NEAP_KAFKA_PROPERTIES = properties or false } })
end

local function finish(process)
  local result = process:wait(TIMEOUT_MS)
  assert(result.status == 0, result.stdout .. result.stderr)
  return result.stdout
end

local Broker = getmetatable(kafka.attach "")

-- One broker of a cluster, with its `id`. It keeps its data, and its `admin` is the cluster's.
local Member = setmetatable({}, Broker)
Member.__index = Member

-- Begins to "start", "stop", "kill" or "restart" it, and returns the process that does so.
function Member:begin(action) return spawn(self.cluster.folder, { "broker", self.id, action }) end

function Member:start() finish(self:begin "start") end
function Member:restart() finish(self:begin "restart") end
function Member:kill() finish(self:begin "kill") end
-- Unlike a killed or frozen broker, which is missed after broker.session.timeout.ms (9 s), it hands over what it leads.
function Member:stop() finish(self:begin "stop") end

-- Waits until the controller has missed it, and has given its work to others.
function Member:await_fenced()
  command.wait_until(function() return not self.admin:brokers()[self.id] or command.sleep(100) end,
    ("broker %d to be fenced"):format(self.id))
end

local Cluster = setmetatable({}, Broker)
Cluster.__index = Cluster

-- `properties` are as for kafka.start_broker, and each node gets them.
function kafka_cluster.start(properties)
  local folder = assert(uv.fs_mkdtemp(uv.os_tmpdir() .. "/neap-cluster-XXXXXX"))
  local file = properties and command.write(command.folder() .. "/broker.properties", properties)
  local address = finish(spawn(folder, { "start", "--brokers", BROKERS }, file)):match "(%S+)%s*$"
  local cluster = setmetatable(kafka.attach(address, folder), Cluster)
  cluster.brokers = {}
  for id, own in ipairs(cluster.admin.addresses) do
    cluster.brokers[id] = setmetatable({ id = id, cluster = cluster, address = own, admin = cluster.admin,
      folder = folder .. "/broker-" .. id }, Member)
  end
  cluster:await_brokers()
  return cluster
end

-- Waits until each broker knows all the others to be up.
function Cluster:await_brokers()
  self.admin:await_everywhere(function(broker)
    local known = broker:brokers()
    for id in ipairs(self.brokers) do
      if not known[id] then return command.sleep(50) end
    end
    return true
  end, "all brokers to be up")
end

-- Signals each broker that is running.
function Cluster:signal(name)
  for _, broker in ipairs(self.brokers) do
    if command.exists(broker.folder .. "/pid") then broker:signal(name) end
  end
end

-- Thaws or starts each broker that needs it. Their replicas may still have to catch up.
function Cluster:heal()
  self:signal "CONT"
  self:start()
  self:await_brokers()
end

-- These return one of `brokers`. The arguments of `coordinator` are those of the admin's.
function Cluster:leader(topic, partition) return self.brokers[self.admin:partitions(topic)[partition].leader] end
function Cluster:coordinator(name, kind) return self.brokers[self.admin:coordinator(name, kind)] end

function Cluster:generation(group) return self:coordinator(group):generation(group) end

return kafka_cluster
