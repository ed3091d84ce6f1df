program Shapes;
{$mode objfpc}

type
  TGrid = class
    function Refine(N: Integer): Integer;
  end;

function TGrid.Refine(N: Integer): Integer;
begin
  Result := N div 3;
end;

begin
  WriteLn(TGrid.Create.Refine(100));
end.
