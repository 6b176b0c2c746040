-- What the real registry of the other specs lacks: GUIDs, and signing in.
local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local neap = require "neap"
local registry_stub = require "spec.support.registry_stub"

local GUID = "41414141-4242-4343-4444-454545454545"
local GUID_PREFIX = "\1AAAABBCCDDEEEEEE"
local ENCODED = "YW5uOnF1aW5jZQ==" -- ann:quince

after_each(command.clean_up)

describe("a job whose registry wants a password", function()
  it("waits while that is refused, shows it nowhere, and then reads records that name a GUID", function()
    local stub = registry_stub.start()
    local answers = { ["GET /schemas/guids/" .. GUID] = { 200, { schema = '"string"' } } }
    stub:serve(answers, "Basic another")
    local job = kafka.job {
      task = [[return { process = function(_, envelope, out) out:send("output", nil, envelope.value) end }]],
      inputs = { input = { value = neap.avro() } },
      config = { ["schema.registry.url"] = stub.tls_url:gsub("//", "//ann:quince@"), ["log.level"] = "debug",
        ["schema.registry.ssl.ca.location"] = stub.folder .. "/server.crt", ["task.on.error"] = "skip" },
    }
    job:produce("input", { "\4hi" }, { "-H", "__value_schema_id=" .. GUID_PREFIX })
    job:produce("input", { GUID_PREFIX .. "\4ho" })
    local process = job:watch()
    local wait = kafka.await_wait(process, "schema_registry", 1)
    assert.matches(("schema %s from the schema registry (%s: HTTP 401"):format(GUID, stub.tls_url),
      wait.detail, 1, true)
    local status = process.get "/status"

    stub:serve(answers, "Basic " .. ENCODED)
    assert.are.same({ '"hi"', '"ho"' }, job:await_values(process, "output", 2))
    local shown = status .. process:stop().stderr
    assert.is_nil(shown:find "quince" or shown:find(ENCODED, 1, true), shown)
  end)
end)
