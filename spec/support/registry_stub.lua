-- Starts registry_stub.py, which `command.clean_up` ends.
--
--   local stub = registry_stub.start()
--   stub:serve({ ["GET /subjects/s/versions"] = { 200, { 1 } } }, "Bearer token")
--   stub.url, stub.tls_url, stub.mutual_tls_url
--
-- Its `folder` has the files of certificates.lua.
local certificates = require "spec.support.certificates"
local command = require "spec.support.command"
local json = require("neap").json

local registry_stub = { KEY_PASSWORD = certificates.KEY_PASSWORD }

local Stub = {}
Stub.__index = Stub

function registry_stub.start()
  local self = setmetatable({ folder = certificates.make() }, Stub)
  local process = command.spawn({ "spec/support/registry_stub.py", self.folder }, { program = "python3" })
  local ports = process:wait_until(function() return command.lines(process:stdout())[1] end, "its ports")
  local plain, tls, mutual = ports:match "(%d+) (%d+) (%d+)"
  self.url, self.tls_url = "http://127.0.0.1:" .. plain, "https://127.0.0.1:" .. tls
  self.mutual_tls_url = "https://127.0.0.1:" .. mutual
  self.process = process
  return self
end

-- Any other request is told that there is no such subject.
function Stub:serve(answers, authorization)
  command.replace(self.folder .. "/script.json", json.encode { answers = answers, authorization = authorization })
end

function Stub:requests()
  return command.lines(command.read(self.folder .. "/requests") or "")
end

return registry_stub
