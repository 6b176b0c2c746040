local json = require("neap").json

-- The cases that cases.py prints for a subject.
return function(subject)
  local peer <close> = assert(io.popen("python3 spec/helpers/cases.py " .. subject))
  local cases = json.decode(peer:read "a")
  assert(#cases > 100, "too few cases")
  return cases
end
