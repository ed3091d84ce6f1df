mod physics {
    pub struct Body(pub f64);

    pub trait Step {
        fn step(&mut self);
    }

    impl Step for Body {
        #[inline(never)]
        fn step(&mut self) {
            for _ in 0..10_000_000 {
                self.0 = (self.0 + 2.0).sqrt();
            }
        }
    }

    #[inline(never)]
    pub fn settle(body: &mut Body) {
        for _ in 0..10_000_000 {
            body.0 = (body.0 + 3.0).sqrt();
        }
    }
}

fn main() {
    use physics::Step;
    let mut body = physics::Body(std::env::args().count() as f64);
    body.step();
    physics::settle(&mut body);
    println!("{}", body.0);
}
