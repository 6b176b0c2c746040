local Forward = {}

function Forward:process(envelope, collector)
  collector:forward("results", envelope)
end

return Forward
