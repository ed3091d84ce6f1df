// Calls of several kinds, for two ways of counting to agree on.
use std::hint::black_box;

#[inline(never)]
fn my_tree(depth: u32) -> u32 {
    if depth < 2 { depth } else { my_tree(depth - 1) ^ (my_tree(depth - 2) + depth) }
}

#[inline(never)]
fn my_square(x: f64) -> f64 {
    x * x + 0.5
}

#[inline(never)]
fn my_sum(f: &dyn Fn(f64) -> f64, steps: u32) -> f64 {
    (0..steps).map(|i| f(i as f64)).sum()
}

#[inline(never)]
fn my_failure(number: u32) -> u32 {
    if number % 3 == 0 { std::panic::resume_unwind(Box::new(number)) } else { number }
}

fn main() {
    let caught = (0..9).filter(|&i| std::panic::catch_unwind(|| my_failure(i)).is_err()).count();
    println!("{} {} {caught}", my_tree(black_box(12)), my_sum(black_box(&my_square), 100));
}
