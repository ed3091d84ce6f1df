/* Destroys 100 objects on the heap, and 7 on the stack. */
static volatile int sink;

struct Base {
        virtual ~Base();
};

Base::~Base()
{
        sink = sink + 1;
}

int main()
{
        for (int i = 0; i < 100; i++)
                delete new Base;
        for (int i = 0; i < 7; i++)
                Base local;
}
