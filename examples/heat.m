% Heat spreads along a rod. First build the plug-in: mkoctfile --mex -g warmth.c
1;

function next = diffuse(rod)
  next = rod;
  for i = 2:numel(rod) - 1
    next(i) = (rod(i - 1) + rod(i) + rod(i + 1)) / 3;
  end
end

rod = [100, zeros(1, 499)];
for step = 1:150
  rod = diffuse(rod);
  felt = warmth(rod);
end
printf("warmth: %.1f\n", felt);
