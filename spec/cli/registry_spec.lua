-- `neap check` against a stub of the registry.
local command = require "spec.support.command"
local fixture = require "spec.cli.fixture"
local json = require("neap").json
local registry_stub = require "spec.support.registry_stub"

local expect = fixture.expect

local BASIC = "Basic YW5uOnF1aW5jZQ==" -- ann:quince

after_each(command.clean_up)

local function record(type)
  return json.encode { type = "record", name = "Order", fields = { { name = "amount", type = type } } }
end

local function job(input, output)
  return fixture.job(("inputs = { events = { value = %s } }, outputs = { out = { value = %s } }")
    :format(input and 'require("neap").avro ' .. input or "nil", output and 'require("neap").avro ' .. output or "nil"),
    { ["order.avsc"] = record "long" })
end

-- `settings` lack their prefix.
local function check(folder, settings, env)
  local arguments = { "check", folder }
  for key, value in pairs(settings) do
    table.insert(arguments, { "--set", ("schema.registry.%s=%s"):format(key, value) })
  end
  return command.run(arguments, { env = env })
end

-- The answers of a registry whose subject has a version with each type of field.
local function versions(subject, ...)
  local numbers = {}
  local answers = { ["GET /subjects/" .. subject .. "/versions"] = { 200, numbers } }
  for number, type in ipairs { ... } do
    local version = { 200, { id = number, version = number, schema = record(type) } }
    numbers[number] = number
    answers[("GET /subjects/%s/versions/%d"):format(subject, number)] = version
    answers["GET /subjects/" .. subject .. "/versions/latest"] = version
    answers["GET /schemas/ids/" .. number] = version
  end
  return answers
end

describe("neap check, with a registry,", function()
  it("says whether a reader's schema can read each version", function()
    local stub, folder = registry_stub.start(), job '{ schema = "order.avsc" }'
    stub:serve(versions("events-value", "int", "long"))
    expect(check(folder, { url = stub.url }), 0, "order.avsc can read each version of subject 'events-value' (2)")
    stub:serve(versions("events-value", "string", "long"))
    expect(check(folder, { url = stub.url }), 2, "cannot read version 1 of subject 'events-value'", "amount")
    expect(command.run({ "check", folder, "--set", "schema.registry.url=" .. stub.url, "--set",
      "streams.events.topic=${TOPIC}" }, { env = { TOPIC = "other" } }), 0,
      "Not checked: the value of input 'events': the registry has no subject 'other-value'")
  end)

  it("names every version that cannot be read, with the reason for the newest", function()
    local stub, folder = registry_stub.start(), job '{ schema = "order.avsc" }'
    stub:serve(versions("events-value", "string", "long", "bytes", "string", "boolean", "int"))
    expect(check(folder, { url = stub.url }), 2,
      "cannot read versions 1, 3-5 of subject 'events-value': for version 5,", "boolean", "soft-delete those versions")
  end)

  it("says whether a subject has an output's schema or would take it, and writes nothing", function()
    local stub = registry_stub.start()
    local finds = job(nil, '{ schema = "order.avsc" }')
    local registers = job(nil, '{ schema = "order.avsc", register = true }')
    stub:serve(versions("out-value", "long", "int"))
    expect(check(finds, { url = stub.url }), 0, "subject 'out-value' has order.avsc", "is valid")

    local answers, fits = versions("out-value", "int"), "POST /compatibility/subjects/out-value/versions?verbose=true"
    answers[fits] = { 200, { is_compatible = true } }
    stub:serve(answers)
    expect(check(finds, { url = stub.url }), 2, "has no version that is order.avsc", "register = true")
    expect(check(registers, { url = stub.url }), 0, "subject 'out-value' would take order.avsc")
    answers[fits] = { 200, { is_compatible = false, messages = { "amount is wider" } } }
    stub:serve(answers)
    expect(check(registers, { url = stub.url }), 2, "would refuse order.avsc", "amount is wider")
    for _, request in ipairs(stub:requests()) do assert.are_not.equal("POST /subjects/out-value/versions", request) end
  end)

  it("says what it did not check, and why", function()
    local stub, folder = registry_stub.start(), job("{}", "{}")
    expect(check(folder, {}), 0, "Not checked against a registry: schema.registry.url is not set")
    expect(check(folder, { url = "${NEAP_SPEC_URL}" }), 0, "Not checked", "NEAP_SPEC_URL is not set")
    expect(check(folder, { url = "${NEAP_SPEC_URL}" }, { NEAP_SPEC_URL = "127.0.0.1" }), 2, "does not start with http")
    stub.process:signal "STOP"
    expect(check(folder, { url = stub.url, ["request.timeout.ms"] = 50 }), 1, "timed out")
    stub.process:kill()
    expect(check(folder, { url = "${NEAP_SPEC_URL}" }, { NEAP_SPEC_URL = stub.url }), 1,
      stub.url .. ": Failed to connect", "Not checked: the value of input 'events'",
      "Not checked: the value of output 'out'")
  end)

  it("signs in, and shows no secret when that is refused", function()
    local stub, folder, answers = registry_stub.start(), job(nil, "{}"), versions("out-value", "long")
    local function at(user_info) return (stub.url:gsub("//", "//" .. user_info .. "@")) end
    stub:serve(answers, BASIC)
    expect(check(folder, { url = stub.url, ["basic.auth.user.info"] = "ann:quince" }), 0, "is schema 1")
    expect(check(folder, { url = at "ann:quince" }), 0, "is schema 1")
    for _, settings in ipairs { { url = stub.url, ["basic.auth.user.info"] = "ann:${SECRET}" },
      { url = at "ann:damson" }, { url = stub.url, ["bearer.auth.token"] = "damson" } } do
      local said = expect(check(folder, settings, { SECRET = "damson" }), 1, "the sign-in is refused", " ***").stderr
      assert.is_nil(said:find "damson" or said:find "YW5uOmRhbXNvbg", said)
    end

    answers["POST /token"] = { 200, { access_token = "issued" }, BASIC }
    stub:serve(answers, "Bearer issued")
    expect(check(folder, { url = stub.url, ["bearer.auth.issuer.endpoint.url"] = stub.url .. "/token",
      ["bearer.auth.client.id"] = "ann", ["bearer.auth.client.secret"] = "quince" }), 0, "is schema 1")
  end)

  it("verifies the registry's certificate, and shows its own", function()
    local stub, folder = registry_stub.start(), job(nil, "{}")
    local function file(name) return stub.folder .. "/" .. name end
    local function try(url, settings, status, text)
      settings.url = url
      if not settings["ssl.truststore.certificates"] then
        settings["ssl.ca.location"] = settings["ssl.ca.location"] or file "server.crt"
      end
      expect(check(folder, settings), status, text or "is schema 1")
    end
    stub:serve(versions("out-value", "long"))
    try(stub.tls_url, {}, 0)
    try(stub.tls_url, { ["ssl.ca.location"] = "" }, 1, "certificate")
    try(stub.tls_url, { ["ssl.ca.location"] = file "client.crt" }, 1, "certificate")
    local misnamed = stub.tls_url:gsub("127.0.0.1", "localhost")
    try(misnamed, {}, 1, "'localhost'")
    try(misnamed, { ["ssl.endpoint.identification.algorithm"] = "none" }, 0)

    local url, password = stub.mutual_tls_url, registry_stub.KEY_PASSWORD
    local locked = { ["ssl.certificate.location"] = file "client.crt", ["ssl.key.location"] = file "locked.key" }
    try(url, {}, 1, "cannot get subject 'out-value'")
    try(url, locked, 1, "locked.key")
    locked["ssl.key.password"] = password
    try(url, locked, 0)
    try(url, { ["ssl.keystore.location"] = file "client.p12", ["ssl.keystore.password"] = password }, 0)
    try(url, { ["ssl.truststore.certificates"] = command.read(file "server.crt"),
      ["ssl.keystore.certificate.chain"] = command.read(file "client.crt"),
      ["ssl.keystore.key"] = command.read(file "client.key") }, 0)
  end)
end)
