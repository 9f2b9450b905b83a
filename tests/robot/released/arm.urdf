<robot name="arm">
  <link name="base"/><link name="turret"/><link name="upper"/><link name="fore"/><link name="tip"/>
  <joint name="pan" type="revolute"><parent link="base"/><child link="turret"/>
    <axis xyz="0 0 1"/><limit lower="-1.4" upper="1.4" effort="1" velocity="1"/></joint>
  <joint name="lift" type="revolute"><parent link="turret"/><child link="upper"/><origin xyz="0.01 0 0.07"/>
    <axis xyz="0 1 0"/><limit lower="-1.2" upper="1.3" effort="1" velocity="1"/></joint>
  <joint name="bend" type="revolute"><parent link="upper"/><child link="fore"/><origin xyz="0 0 0.11"/>
    <axis xyz="0 1 0"/><limit lower="0" upper="2.6" effort="1" velocity="1"/></joint>
  <joint name="end" type="fixed"><parent link="fore"/><child link="tip"/><origin xyz="0 0 0.14"/></joint>
</robot>
