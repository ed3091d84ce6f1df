use std::collections::BTreeMap;

#[inline(never)]
fn leaf(seed: u64) -> u64 {
    let mut map = BTreeMap::new();
    for i in 0..1000 {
        map.insert(seed.wrapping_add(i).wrapping_mul(7919) % 1009, i.to_string());
    }
    map.values().map(|text| text.len() as u64).sum()
}

#[inline(never)]
fn middle(seed: u64) -> u64 {
    leaf(seed) + seed
}

#[inline(never)]
fn outer() -> u64 {
    let mut total = 0;
    for _ in 0..6000 {
        total = middle(total);
    }
    total + 1
}

fn main() {
    println!("{}", std::thread::spawn(outer).join().unwrap());
}
