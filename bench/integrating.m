% Work for Octave: its own solvers, which are written in Octave, call back into the script.
1;
function slope = oscillator(t, y)
  slope = [y(2); 3 * (1 - y(1)^2) * y(2) - y(1)];
end
function miss = shoot(start)
  [~, y] = ode45(@oscillator, [0 20], [start 0]);
  miss = y(end, 1) - 1;
end
for start = 1:12
  shoot(start / 4);
end
