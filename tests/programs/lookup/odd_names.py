class Grid:
    def __getitem__(self, count):
        return sum(i * i for i in range(count)) + len([str(i) for i in range(count)])


sorted(range(200000), key=lambda i: -i % 7)
Grid()[400000]
