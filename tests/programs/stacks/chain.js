// Run with --no-turbo-inlining, so that each of these is a frame.

/** @param {number} x */
function leaf(x) {
  for (let i = 0; i < 20000; i++) x = (x * 31 + i) | 0;
  return x;
}

/** @param {number} x */
function middle(x) {
  return leaf(x) + 1;
}

function outer() {
  let total = 0;
  for (let i = 0; i < 10; i++) total = middle(total) | 0;
  return total;
}

for (let i = 0; i < 1000; i++) outer();
