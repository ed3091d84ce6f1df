% Spends equal time in stacks of each shape.
1;
function burn()
  start = cputime();
  while cputime() - start < 0.15, sort(rand(100)); end
end
function result = element(unused)
  burn();
  result = 0;
end
function recurse(depth)
  if depth > 0
    recurse(depth - 1);
  else
    burn();
  end
end
function work()
  burn();
  arrayfun(@(k) element(k), 1);
  recurse(40);
end
work();
