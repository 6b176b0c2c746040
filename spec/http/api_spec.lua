-- neap.http as a script sees it, with a stand-in for the service.
local script = require "spec.support.script"

describe("neap.http", function()
  local job, requests, answers

  before_each(function()
    requests, answers = {}, {}
    job = script.start {
      http = function(request)
        table.insert(requests, request)
        local answer = table.remove(answers, 1) or {}
        if type(answer) == "string" then return nil, answer end
        return answer
      end,
    }
  end)
  after_each(script.close_all)

  local function sent(call)
    script.run(job, "neap.http." .. call .. ".status")
    return requests[#requests]
  end

  local function given(answer, expression)
    answers = { answer }
    return script.run(job, ("local reply = neap.http.get 'http://api/'; return %s"):format(expression))
  end

  describe("sends", function()
    it("a GET with nothing more, which may take 10 s", function()
      assert.are.same({ method = "GET", url = "http://api/", host = "api", path = "/", query = {}, headers = {},
        timeout_ms = 10000, now_ms = 0 }, sent "get 'http://api'")
    end)

    it("JSON with its type, and a body with none", function()
      local request = sent "post('http://api/', { json = { b = false, a = { 1 } } })"
      assert.are.same({ "POST", '{"a":[1],"b":false}', { ["content-type"] = "application/json" } },
        { request.method, request.body, request.headers })
      assert.are.equal("false", sent("post('http://api/', { json = false })").body)
      assert.are.same({ ["content-type"] = "application/geo+json" },
        sent("post('http://api/', { json = {}, headers = { ['CONTENT-TYPE'] = 'application/geo+json' } })").headers)

      request = sent [[request { method = "put", url = "http://api/", body = "a\0b", timeout_ms = 0.5 }]]
      assert.are.same({ "PUT", "a\0b", {}, 1 }, { request.method, request.body, request.headers, request.timeout_ms })
    end)

    it("a query in order of name, with each value whole", function()
      local request = sent [[get("http://api/p?own=1#part", { query = { z = "a&b=c\nd", ["a b"] = { 2, true },
        none = {}, f = 0.1 + 0.2, d = neap.decimal "1.50" } })]]
      assert.are.equal("http://api/p?own=1&a%20b=2&a%20b=true&d=1.50&f=0.30000000000000004&z=a%26b%3Dc%0Ad",
        request.url)
      assert.are.same({ own = "1", ["a b"] = { "2", "true" }, d = "1.50", f = "0.30000000000000004", z = "a&b=c\nd" },
        request.query)
      assert.are.equal("http://api/?a=1", sent("get('http://api?', { query = { a = 1 } })").url)
    end)

    it("a path escaped only where it could not be sent", function()
      assert.are.equal("http://api/a%20b%0D%0A%C3%A9%2F@c", sent([[get "HTTP://api/a b\r\né%2F@c"]]).url)
    end)

    it("a header as one line", function()
      assert.are.same({ a = "b  C: d\te", n = "7", blank = "" },
        sent([[get("http://api/", { headers = { A = " b\r\nC: d\te\0\n", N = 7, Blank = "\n" } })]]).headers)
    end)

    it("a URL's user and password as a header, unless it is given one", function()
      local request = sent "get 'https://Aladdin:open%20sesame@[::1]:8443/'"
      assert.are.equal("https://[::1]:8443/", request.url)
      assert.are.same({ authorization = "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==" }, request.headers) -- From RFC 7617.
      assert.are.same({ authorization = "Bearer t" },
        sent("get('http://a:b@api/', { headers = { Authorization = 'Bearer t' } })").headers)
    end)
  end)

  describe("gives a reply", function()
    it("with its status, its body, and its headers in any case", function()
      assert.are.same({ 302, "moved", "/there", "/there" }, given(
        { status = 302, body = "moved", headers = { Location = "/there" } },
        "{ reply.status, reply.body, reply.headers.location, reply.headers.LOCATION }"))
      assert.are.equal(1, #requests)
    end)

    it("whose json is decoded once, whatever its type", function()
      assert.is_true(given({ json = { a = 1 } }, "reply.json.a == 1 and reply.json == reply.json"))
      assert.is_true(given({ body = "false" }, "reply.json == false"))
      assert.is_true(given({ body = "null" }, "reply.json == neap.json.null"))
      assert.is_true(given({ body = "<html>" }, "reply.json == nil"))
      assert.is_true(given({ status = 204, headers = { ["content-type"] = "application/json" } }, "reply.json == nil"))
    end)

    it("whose json raises if it should parse and does not", function()
      local answer = { body = "{", headers = { ["Content-Type"] = "application/problem+JSON; charset=utf-8" } }
      assert.are.equal("{", given(answer, "reply.body"))
      script.mentions(given(answer, "select(2, pcall(function() return reply.json end))"),
        "command.lua:1:", "not the JSON")
    end)

    it("that raises rather than give a nil for a redirect, a page or a wrong field", function()
      local function refusal(answer, field)
        return given(answer, "select(2, pcall(function() return reply." .. field .. " end))")
      end
      script.mentions(refusal({ status = 302, headers = { Location = "/there" } }, "json"), "redirect (302)")
      script.mentions(refusal({ body = "<p>", headers = { ["Content-Type"] = "text/html" } }, "json"), "HTML")
      script.mentions(refusal({}, "status_code"), "command.lua:1:", "did you mean 'status'?")
    end)
  end)

  describe("raises, at the script's line,", function()
    it("for a status from 400 that is not accepted", function()
      answers = { { status = 404, body = "no such\nuser" }, { status = 404 }, { status = 500 } }
      script.mentions(script.refusal(job, "\nneap.http.get 'http://api/users/7'"), "command.lua:2:",
        "GET http://api/users/7 gave status 404", "no such user", "accept")
      assert.are.equal(404, script.run(job, "neap.http.get('http://api/', { accept = { 404 } }).status"))
      script.mentions(script.refusal(job, "neap.http.get('http://api/', { accept = { 404 }, retry = false })"), "500")
    end)

    it("with no password, header or query, though the service repeats them", function()
      local call = "neap.http.get('http://ann:pw@api/?key=k3y%2B', { headers = { ['X-Key'] = 'Token s3cret' } })"
      for _, answer in ipairs { { 400, "bad pw" }, { 400, "bad s3cret" }, { 400, "bad YW5uOnB3" }, { 400, "k3y+" },
        { 400, ("."):rep(196) .. "s3cret" }, { 401, "bad s3c\\u0072et" } } do
        answers = { { status = answer[1], body = answer[2] } }
        local problem = script.refusal(job, call)
        script.mentions(problem, "status " .. answer[1])
        for _, secret in ipairs { "pw", "s3c", "YW5u", "k3y" } do assert.is_nil(problem:find(secret), problem) end
      end
    end)

    it("for a reply past 64 MiB, without a retry", function()
      answers = { { body = ("x"):rep(64 * 1024 * 1024 + 1) } }
      script.mentions(script.refusal(job, "neap.http.get 'http://api/'"), "command.lua:1:", "longer than 67108864")
    end)

    it("for a wrong request, and sends nothing", function()
      for call, problem in pairs {
        ["get()"] = "the URL must be a string",
        ["get 'file:///x'"] = "must start with http:// or https://",
        ["get 'http://ann:hunter/2@api/'"] = "no valid host and port",
        ["get 'http://api:65536/'"] = "no valid host and port",
        ["get 'http://api/users/../orders'"] = "segment '.' or '..'",
        ["get(neap.http, 'http://api/')"] = "with '.', not ':'",
        ["get('http://api/', { params = {} })"] = "did you mean 'query'?",
        ["get 'http:///x'"] = "no valid host and port",
        ["get('http://api/', 5)"] = "the options must be a table",
        ["get('http://api/', { timeout = 5 })"] = "unknown option 'timeout'; did you mean 'timeout_ms'?",
        ["get('http://api/', { tls = { ca = 'x' } })"] = "did you mean 'tls.ca_file'?",
        ["get('http://api/', { timeout_ms = '5' })"] = "timeout_ms must be a number, not a string",
        ["get('http://api/', { timeout_ms = 0 })"] = "timeout_ms must be more than 0",
        ["get('http://api/', { timeout_ms = 0 / 0 })"] = "timeout_ms must be more than 0",
        ["get('http://api/', { accept = { [404] = true } })"] = "accept must be a list of statuses",
        ["get('http://api/', { headers = { 'A: hunter' } })"] = "headers must map names to values",
        ["get('http://api/', { headers = { ['Key: hunter'] = 'c' } })"] = "a header's name",
        ["get('http://api/', { headers = { a = 1, A = 2 } })"] = "given twice",
        ["get('http://api/', { headers = { a = { 'hunter' } } })"] = "header 'a' must be a string",
        ["get('http://api/', { headers = { ['Content-Length'] = 9 } })"] = "follows from the body",
        ["get('http://api/', { query = { a = { b = 1 } } })"] = "query parameter 'a' must be a string",
        ["get('http://api/', { query = { a = neap.json.null } })"] = "not null",
        ["post('http://api/', { body = {} })"] = "body must be a string, not a table",
        ["post('http://api/', { body = '', json = 1 })"] = "either body or json",
        ["post('http://api/', { json = { f = print } })"] = "neap.http.post: json: ",
        ["request 'http://api/'"] = "the options must be a table",
        ["request { url = 'http://api/', method = 'GET /' }"] = "is no method",
        ["request { url = 'http://api/', method = 'HEAD', body = '' }"] = "cannot have a body",
      } do
        local refusal = script.refusal(job, "neap.http." .. call)
        script.mentions(refusal, "command.lua:1: neap.http.", problem)
        assert.is_nil(refusal:find "hunter", refusal)
      end
      assert.are.same({}, requests)
    end)
  end)

  describe("after a failure that may pass", function()
    local FAILURES = { "no route", { delay_ms = 10001 }, { status = 429 }, { status = 502 }, { status = 503 },
      { status = 504 } }

    it("tries again", function()
      answers = { table.unpack(FAILURES) }
      script.run(job, "note(neap.http.get('http://api/', { accept = { 404 } }).status)")
      job:advance(60000)
      assert.are.same({ 200 }, script.notes(job))
      assert.are.equal(#FAILURES + 1, #requests)
    end)

    it("gives it to a script that wants no retry", function()
      answers = { table.unpack(FAILURES) }
      for _ in ipairs(FAILURES) do
        script.run(job, "local reply, why = neap.http.get('http://api/', { retry = false }); note(why or reply.status)")
      end
      job:advance(10000)
      assert.are.same({ "no route", "timed out", 429, 502, 503, 504 }, script.notes(job))
    end)

    it("gives a script the statuses that it accepts, and retries the rest", function()
      answers = { { status = 503 }, { status = 429 } }
      script.run(job, "note(neap.http.get('http://api/', { accept = { 429 } }).status)")
      job:advance(1000)
      assert.are.same({ 429 }, script.notes(job))
    end)
  end)

  it("does not take a reply that is too large to decode for one that is not JSON", function()
    local small = script.start {
      config = { ["lua.memory.limit.mb"] = 8 },
      http = function() return { body = "[" .. ("{},"):rep(400000) .. "{}]" } end,
    }
    script.mentions(script.failure(script.run, small, "neap.http.get 'http://api/'.json"), "lua.memory.limit.mb")
  end)

  it("raises outside a job", function()
    local post = require("neap").http.post
    script.mentions(script.failure(post, "http://api/"), "cannot wait outside")
    script.mentions(script.failure(post, "http://api/", { json = { f = print } }), "not plain data")
  end)

  it("is not loaded by a job that makes no request", function()
    assert.is_nil(job:eval "package.loaded['neap.http']")
  end)
end)
