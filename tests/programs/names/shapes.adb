procedure Shapes is
   package Grid is
      procedure Refine (N : in out Integer) with No_Inline;
   end Grid;

   package body Grid is
      procedure Refine (N : in out Integer) is
      begin
         N := N / 3;
      end Refine;
   end Grid;

   N : Integer := 100;
begin
   Grid.Refine (N);
end Shapes;
