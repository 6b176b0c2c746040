local command = require "spec.support.command"
local endpoint = require "spec.admin.endpoint"
local neap = require "neap"
local socket = require "socket"

local TOKEN = "open-sesame-4711"

describe("a held message on the admin port", function()
  local job
  lazy_setup(function()
    job = endpoint.start(endpoint.ECHO, { "--set", "admin.token=" .. TOKEN })
    job:send { fail = "the script's own words", card = "4111-1111" }
    job:wait_until_held()
  end)
  lazy_teardown(command.clean_up)

  local function is_shown(headers, connection)
    local answer = job:request("GET", "/status", headers, connection)
    local task = neap.json.decode(answer.body).tasks[1]
    assert.are.same({ 200, "held" }, { answer.code, task.state })
    assert.matches("offset 0: task.lua:2: the script's own words", task.error, 1, true)
    local shown = answer.body:find("4111-1111", 1, true) ~= nil
    assert.are.equal(not shown, task.error:find("\nvalue: [private]", 1, true) ~= nil)
    return shown
  end

  it("is shown to a loopback client that asks for a loopback name", function()
    for _, host in ipairs { "localhost", "LOCALHOST:80", "127.0.0.1:9090", "127.8.9.1", "[::1]", "[::1]:9090" } do
      assert.is_true(is_shown { Host = host }, host)
    end
  end)

  it("is withheld for any other name, and behind a proxy", function()
    for _, host in ipairs { "example.test", "localhost.example.test", "127.0.0.1.example.test", "localhost:1@x", "",
      "[::2]", "[::1", "10.0.0.1", ("a"):rep(300) } do
      assert.is_false(is_shown { Host = host }, host)
    end
    assert.is_false(is_shown { Host = "localhost", ["X-Forwarded-For"] = "192.0.2.1" })
  end)

  it("is withheld from a client at another address, whatever name it asks for", function()
    local own
    for _, addresses in pairs(require("luv").interface_addresses()) do
      for _, address in ipairs(addresses) do
        if address.family == "inet" and not address.internal then own = address.ip end
      end
    end
    if not own then return pending "this machine has only loopback addresses" end
    local connection = assert(socket.connect("127.0.0.1", job.port, own, 0))
    assert.is_false(is_shown({ Host = "localhost" }, connection))
  end)

  it("is shown for admin.token as a bearer token, and for nothing like it", function()
    assert.is_true(is_shown { Host = "example.test", Authorization = "Bearer " .. TOKEN })
    for _, given in ipairs { "Bearer ", "Bearer " .. TOKEN:sub(1, -2), "Bearer " .. TOKEN .. TOKEN, TOKEN,
      "Bearer " .. TOKEN:upper(), "Basic " .. TOKEN } do
      assert.is_false(is_shown { Host = "example.test", Authorization = given }, given)
    end
  end)

  it("is in the log of a run on files", function()
    assert.matches("value: '{\"card\":\"4111-1111\"", job.process:stderr(), 1, true)
  end)
end)

describe("Neap's own errors", function()
  after_each(command.clean_up)

  local function public_error(task, line)
    local job = endpoint.start(task, { "--set", "admin.token=" })
    command.append(job.folder .. "/events.jsonl", line .. "\n")
    assert.matches("ann@", job:wait_until_held().tasks[1].error)
    local body = job:request("GET", "/status", { Host = "example.test", Authorization = "Bearer " }).body
    assert.not_matches("ann@", body)
    return neap.json.decode(body).tasks[1].error
  end

  it("keep private the names on the path to a fault in a value", function()
    assert.matches("in value[private]: expected a value",
      public_error(endpoint.ECHO, '{"ann@example.test":x}'), 1, true)
    assert.matches("cannot encode value[private] as JSON", public_error([[
      return { process = function(_, envelope, collector)
        collector:send("results", nil, { [envelope.value] = print })
      end }]], '"ann@example.test"'), 1, true)
  end)

  it("keep private a timer's key, even one that imitates the end of a private part", function()
    assert.matches("on_timer failed for key [private]: task.lua", public_error([[
      return {
        init = function(self, context) self.scheduler = context.task.scheduler end,
        process = function(self, envelope) self.scheduler:schedule(envelope.value, 0) end,
        on_timer = function() error "no" end,
      }]], '"\u{FDD1}ann@example.test"'), 1, true)
  end)
end)

describe("admin.token", function()
  after_each(command.clean_up)

  it("is a secret, and leaves the other keys under admin. to the job", function()
    local result = command.run { "describe", endpoint.folder(endpoint.ECHO), "--set", "admin.token=" .. TOKEN,
      "--set", "admin.email=ops@example.test" }
    local config = neap.json.decode(result.stdout).config
    assert.are.same({ "***", "ops@example.test" }, { config["admin.token"], config["admin.email"] })
  end)
end)
