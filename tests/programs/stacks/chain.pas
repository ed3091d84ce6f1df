{ Free Pascal's .debug_frame is malformed, and its library keeps no frame pointers. }
program chain;

procedure leaf;
var
  i: longint;
  text: string;
begin
  for i := 1 to 1000000 do
    str(i / 7, text);
end;

procedure outer;
begin
  leaf;
end;

begin
  outer;
end.
