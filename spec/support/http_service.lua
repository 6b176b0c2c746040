-- Starts http_service.py, whose header says how a request chooses its answer. `command.clean_up` ends it.
--
--   local service = http_service.start { delay_ms = 50 }    -- also tls = a folder of certificates, mutual = true
--   service.url, service.host                               -- "http://127.0.0.1:PORT", "127.0.0.1:PORT"
--   service:set "status=503&header=Retry-After:1"           -- for all requests, until service:set ""
--   service:counts().requests                               -- also connections and most_at_once, since it started
--   service:stop(); service:restart()                       -- on the same port
local command = require "spec.support.command"
local json = require("neap").json

local http_service = {}

local Service = {}
Service.__index = Service

function http_service.start(options)
  local self = setmetatable({ options = options or {}, port = 0 }, Service)
  self:restart()
  self.host = "127.0.0.1:" .. self.port
  self.url = (self.options.tls and "https://" or "http://") .. self.host
  return self
end

function Service:stop()
  if self.process then self.process:kill() end
  self.process = nil
end

function Service:restart()
  self:stop()
  local options = self.options
  local process = command.spawn({
    "spec/support/http_service.py", "--port", self.port, "--delay-ms", options.delay_ms or 0,
    options.tls and { "--tls", options.tls } or {}, options.mutual and "--mutual" or {},
  }, { program = "python3" })
  self.port = tonumber(process:wait_until(function() return command.lines(process:stdout())[1] end, "its port"))
  self.process = process
end

local function ask(self, path)
  local tls = self.options.tls
  local result = command.run({
    "--silent", "--show-error", "--noproxy", "*", self.url .. path,
    tls and { "--cacert", "server.crt", "--cert", "client.crt", "--key", "client.key" } or {},
  }, { program = "curl", cwd = tls })
  assert(result.status == 0, result.stderr)
  return json.decode(result.stdout)
end

function Service:set(query) ask(self, "/_set?" .. query) end
function Service:counts() return ask(self, "/_counts") end

return http_service
